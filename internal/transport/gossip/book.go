package gossip

import (
	"cmp"
	"encoding/json"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/swarm/swarm/internal/watch/status"
)

const (
	maxMembers = 1 << 14

	// A change of load goes to every member, and a join fetches every member, and
	// each member may do both. So that the fleet's traffic does not grow with the
	// square of its size, each is rationed to once in this time, times that square.
	pairRation = 100 * time.Millisecond
)

// Role is what a member does. One with none only looks on.
type Role string

// The roles.
const (
	Coordinator Role = "coordinator"
	Worker      Role = "worker"
)

// Info is what a member publishes. It must fit 512 bytes as JSON.
type Info struct {
	Name    string `json:"name"`
	Role    Role   `json:"role"`
	Profile string `json:"profile,omitempty"`
	Port    uint16 `json:"port,omitempty"` // where a coordinator takes workers
	Load
}

// Load is how a member's work is going.
type Load struct {
	Step             int64 `json:"step"`
	SamplesPerSecond int   `json:"samples_per_second"`
	Celsius          int   `json:"celsius,omitempty"`
}

// A Member is one process of the fleet.
type Member struct {
	Info
	Address netip.AddrPort `json:"address"` // of its gossip
}

// A book is this process's own copy of the members. memberlist's nodes are live
// state, and safe to read only inside its callbacks.
type book struct {
	died func(id string)

	mu        sync.Mutex
	self      Info
	published Info
	updated   time.Time
	byID      map[string]Member
}

func newBook(self Info, died func(string)) *book {
	return &book{self: self, died: died, byID: make(map[string]Member)}
}

func (b *book) member(id string) Member {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.byID[id]
}

func (b *book) setLoad(load Load) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.self.Load = load
}

// ration returns how long to leave between two things that cost every member.
func (b *book) ration() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return pairRation * time.Duration(len(b.byID)*len(b.byID))
}

// changed reports whether it is time to publish a new load.
func (b *book) changed() bool {
	ration := b.ration()
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.self != b.published && time.Since(b.updated) >= ration
}

func (b *book) members(roles ...Role) (members []Member) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, m := range b.byID {
		if slices.Contains(roles, m.Role) {
			members = append(members, m)
		}
	}
	slices.SortFunc(members, func(a, b Member) int {
		return cmp.Or(cmp.Compare(a.Role, b.Role), cmp.Compare(a.Name, b.Name), a.Address.Compare(b.Address))
	})
	return members
}

// NodeMeta and the methods below are memberlist's callbacks.
func (b *book) NodeMeta(limit int) []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.published, b.updated = b.self, time.Now()
	for info := b.self; ; info.Name = info.Name[:len(info.Name)/2] {
		if meta, _ := json.Marshal(info); len(meta) <= limit { // more would panic
			return meta
		}
	}
}

func (b *book) NotifyJoin(node *memberlist.Node) { b.NotifyUpdate(node) }

func (b *book) NotifyUpdate(node *memberlist.Node) {
	var m Member
	_ = json.Unmarshal(node.Meta, &m.Info) // with no role, it is never listed
	ip, _ := netip.AddrFromSlice(node.Addr)
	m.Address = netip.AddrPortFrom(ip.Unmap(), node.Port)
	m.Name, m.Profile = status.Printable(m.Name), status.Printable(m.Profile)

	b.mu.Lock()
	defer b.mu.Unlock()
	if _, known := b.byID[node.Name]; known || len(b.byID) < maxMembers {
		b.byID[node.Name] = m
	}
}

func (b *book) NotifyLeave(node *memberlist.Node) {
	b.mu.Lock()
	delete(b.byID, node.Name)
	b.mu.Unlock()
	if b.died != nil {
		b.died(node.Name)
	}
}

func (*book) NotifyMsg([]byte)                {}
func (*book) GetBroadcasts(_, _ int) [][]byte { return nil }
func (*book) LocalState(bool) []byte          { return nil }
func (*book) MergeRemoteState([]byte, bool)   {}
