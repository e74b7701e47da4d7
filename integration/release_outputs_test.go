package integration

import (
	"bufio"
	"io"
	"mime"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// occasionalField matches the fields that one run has and the next may lack, as the machine's load decides.
var occasionalField = regexp.MustCompile(`\.(counts\..*|notes|warning|reason|limit\.worker)$|^members.*\.celsius$`)

// addJSON adds the path and type of every field in a decoded value.
func (s surface) addJSON(path string, value any) {
	if value == nil {
		return
	}
	s.add("%s is a %T", path, value)
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			s.addJSON(path+"[]", item)
		}
	case map[string]any:
		for key, item := range value {
			if at := path + "." + key; !occasionalField.MatchString(at) {
				s.addJSON(at, item)
			}
		}
	}
}

func TestReleaseJSONOutputsAreKept(t *testing.T) {
	forEachRelease(t, func(t *testing.T, old, now version) {
		table := smallTable(t)
		classifier := filepath.Join(old.local(t, "--data", table, "--steps", "3"), "model")
		llama := filepath.Join(old.local(t, append(smallLlama(t), "--steps", "3")...), "model")
		profile := []string{"profile", "--model", llama, "--time", "1ms"}
		baseline := tempFileWith(t, "baseline.json", old.output(t, "", append(profile, "--json")...))
		commands := map[string][]string{
			"version":               {"version"},
			"doctor":                {"doctor", "--model", llama},
			"eval of a classifier":  {"eval", "--model", classifier, "--data", table},
			"eval of a Llama":       {"eval", "--model", llama, "--data", tempFileWith(t, "short.txt", strings.Repeat("Some text. ", 20))},
			"profile":               append(profile, "--baseline", baseline),
			"profile of generation": {"profile", "--model", llama, "--time", "1ms", "--generate", "--prompt-tokens", "4", "--tokens", "4"},
		}
		read := func(v version) surface {
			s := surface{}
			for name, args := range commands {
				s.addJSON(name, decodeJSON(t, v.output(t, "", append(slices.Clip(args), "--json")...)))
			}
			return s
		}
		wantKept(t, read(old), read(now), "doctor.model.parameters is a float64")
	})
}

// Each version makes the same run, which is paused and asked everything.
func TestReleaseRunsShowTheSameThings(t *testing.T) {
	forEachRelease(t, func(t *testing.T, old, now version) {
		routes := documentedRoutes(t, old)
		job := slices.Concat(smallClassifier(t), repeatable, []string{"--steps", "1000000", "--eval-every", "5"})
		read := func(v, other version) surface {
			s := surface{}
			r := v.coordinator(t, t.TempDir(), job...)
			w := v.start(t, r.workerArgs("w", "--profile", "rpi3", "--log-format", "json")...)
			awaitStep(t, r.out, 20)
			// A worker's use of memory comes with its first heartbeat.
			eventually(t, "a heartbeat", func() bool {
				return strings.Contains(request(t, r, "GET /metrics", true).body, "swarm_worker_memory_bytes{")
			})
			for _, route := range routes {
				s.addRoute(t, r, route)
				if route == "POST /api/pause" {
					s.addClients(t, r, v)
					surface{}.addClients(t, r, other) // Its commands must work on this run too.
				}
			}
			r.succeeds()
			s.addJSON("a log line", decodeJSON(t, w.succeeds()))
			s.addFolder(t, r.out)
			return s
		}
		wantKept(t, read(old, now), read(now, old), "GET /api/status.workers[].hardware.cores is a float64")
	})
}

// documentedRoutes reads the table of HTTP routes in a version's manual, in which stop is the last.
func documentedRoutes(t *testing.T, v version) (routes []string) {
	manual := string(readFile(t, v.source, "docs", "operating.md"))
	for _, row := range regexp.MustCompile("(?m)^\\| `((?:GET|POST) /[^|]*)` \\|").FindAllStringSubmatch(manual, -1) {
		paths := strings.Split(row[1], "`, `")
		routes = append(routes, paths[0])
		for _, sibling := range paths[1:] {
			routes = append(routes, paths[0][:strings.LastIndex(paths[0], "/")+1]+sibling)
		}
	}
	if !slices.Contains(routes, "POST /api/pause") || routes[len(routes)-1] != "POST /api/stop" {
		t.Fatalf("the manual's routes are %q", routes)
	}
	return routes
}

type reply struct {
	status          int
	mediaType, body string
}

// request asks a run's dashboard. Of a stream, the body is the first event's data.
func request(t *testing.T, r *run, route string, withToken bool) reply {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	link, err := url.Parse(r.link)
	if err != nil {
		t.Fatal(err)
	}
	req, err := http.NewRequestWithContext(t.Context(), method, "http://"+link.Host+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	if withToken {
		req.Header.Set("Authorization", "Bearer "+r.token)
	}
	resp, err := (&http.Client{Timeout: patience}).Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	mediaType, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	body := bufio.NewReader(resp.Body)
	for mediaType == "text/event-stream" {
		line, err := body.ReadString('\n')
		if err != nil {
			t.Fatal(err)
		}
		if data, ok := strings.CutPrefix(line, "data:"); ok {
			return reply{resp.StatusCode, mediaType, data}
		}
	}
	text, err := io.ReadAll(body)
	if err != nil {
		t.Fatal(err)
	}
	return reply{resp.StatusCode, mediaType, string(text)}
}

var (
	metricType   = regexp.MustCompile(`(?m)^# TYPE (\w+) (\w+)$`)
	metricSample = regexp.MustCompile(`(?m)^(\w+)\{(.*)\} `)
	metricLabel  = regexp.MustCompile(`(\w+)="((?:[^"\\]|\\.)*)"`)
)

func (s surface) addRoute(t *testing.T, r *run, route string) {
	s.add("%s without the token gives %d", route, request(t, r, route, false).status)
	got := request(t, r, route, true)
	s.add("%s gives %d, as %s", route, got.status, got.mediaType)
	switch {
	case got.status != http.StatusOK:
		t.Errorf("%s gives %+v", route, got)
	case got.mediaType == "application/json" || got.mediaType == "text/event-stream":
		s.addJSON(route, decodeJSON(t, got.body))
	case route == "GET /api/lines":
		s.addLines(route, got.body)
	case route == "GET /metrics":
		s.addMetrics(got.body)
	}
}

func (s surface) addLines(source, text string) {
	for line := range strings.Lines(text) {
		s.add("%s has a line %s", source, strings.Fields(line)[0])
	}
}

func (s surface) addMetrics(text string) {
	// These appear only once there is something to say.
	occasional := []string{"swarm_incidents_total", "swarm_worker_link_bytes_per_second", "swarm_worker_temperature_celsius"}
	for _, m := range metricType.FindAllStringSubmatch(text, -1) {
		if !slices.Contains(occasional, m[1]) {
			s.add("metric %s is a %s", m[1], m[2])
		}
	}
	for _, m := range metricSample.FindAllStringSubmatch(text, -1) {
		if slices.Contains(occasional, m[1]) {
			continue
		}
		for _, label := range metricLabel.FindAllStringSubmatch(m[2], -1) {
			s.add("metric %s has label %s", m[1], label[1])
			if m[1] == "swarm_run_state" || m[1] == "swarm_workers" || label[1] == "direction" {
				s.add("metric %s has %s", m[1], label[0])
			}
		}
	}
}

// addClients adds what the commands of a version say about a run, which may be another version's.
func (s surface) addClients(t *testing.T, r *run, v version) {
	ask := func(args ...string) string { return v.output(t, "", append(args, "--token", r.token)...) }
	s.addJSON("status", decodeJSON(t, ask("status", "--json", "--http", r.link)))
	s.addLines("status", ask("status", "--lines", "--http", r.link))
	s.addJSON("doctor", decodeJSON(t, ask("doctor", "--json", "--coordinator", r.address)).(map[string]any)["coordinator"])
	var members []any
	eventually(t, "the worker to gossip", func() bool {
		members, _ = decodeJSON(t, ask("members", "--json", "--join", r.address)).([]any)
		return len(members) >= 2
	})
	s.addJSON("members", members)
}

func (s surface) addFolder(t *testing.T, out string) {
	for _, dir := range []string{".", "model"} {
		entries, err := os.ReadDir(filepath.Join(out, dir))
		if err != nil {
			t.Fatal(err)
		}
		for _, e := range entries {
			// Where workers gossip is written only now and then.
			if e.Name() != "peers.json" {
				s.add("a run's folder has %s/%s", dir, e.Name())
			}
		}
	}
	s.addJSON("summary.json", decodeJSON(t, string(readFile(t, out, "summary.json"))))
	s.addJSON("config.json", decodeJSON(t, string(readFile(t, out, "model", "config.json"))))
	for line := range strings.Lines(string(readFile(t, out, "metrics.jsonl"))) {
		s.addJSON("metrics.jsonl", decodeJSON(t, line))
	}
}
