package plan

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/swarm/swarm/internal/round/simulate"
)

const (
	// payloadShare is what is left of a link's rate after the headers of Ethernet, IP, TCP and TLS.
	payloadShare = 0.95

	roundTrip = 1e-3 // in seconds, on a link of which only the rate is known

	minRate, maxRate, defaultRate = 1e3, 1e12, 1e9 // in bits per second
)

// loopback joins a coordinator to a worker on its own machine. Encrypting and copying limit it.
var loopback = simulate.Link{Down: 500e6, Up: 500e6, RoundTrip: 1e-4}

// A unit that ends in a capital B, as in MB/s and MBps, is of bytes, and so does not match.
var ratePattern = regexp.MustCompile(`^([0-9.]+) ?([kKmMgG]?)(?:(?i:bits?(?:/s|ps)?)|b/s|bps)$`)

// ParseLink returns a link that has the rate each way, which is written like 20mbit,
// 20Mbit/s or 20Mbps.
func ParseLink(rate string) (simulate.Link, error) {
	const advice = "write it in bits a second, like 500kbit, 20mbit or 1gbit"
	match := ratePattern.FindStringSubmatch(strings.TrimSpace(rate))
	if match == nil {
		return simulate.Link{}, fmt.Errorf("%.40q is not a rate; %s", rate, advice)
	}
	bits, err := strconv.ParseFloat(match[1], 64)
	bits *= map[string]float64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9}[strings.ToLower(match[2])]
	if err != nil || bits < minRate || bits > maxRate {
		return simulate.Link{}, fmt.Errorf("%.40q is not a rate from 1kbit to 1000gbit; %s", rate, advice)
	}
	return linkOf(bits), nil
}

func linkOf(bitsPerSecond float64) simulate.Link {
	bytes := payloadShare * bitsPerSecond / 8
	return simulate.Link{Down: bytes, Up: bytes, RoundTrip: roundTrip}
}

// rateOf writes the rate at which a link that carries so many bytes a second is sold.
func rateOf(bytesPerSecond float64) string {
	value, prefix := humanize.ComputeSI(1.0001 * 8 * bytesPerSecond / payloadShare) // Rounding must not make 1 Gbit/s into 1,000 Mbit/s.
	return fmt.Sprintf("%.3g %sbit/s", value, prefix)
}
