package pairing

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/gofrs/flock"

	"github.com/swarm/swarm/internal/store/atomicfile"
	"github.com/swarm/swarm/internal/transport/link"
)

const (
	approvalsVersion = 1

	// maxApprovals counts the workers that have been removed too.
	maxApprovals      = 16384
	maxApprovalsBytes = 16 << 20
)

// Approvals are the workers that the owner of an identity has let in. They are kept in a
// file beside the identity's, which any number of coordinators may share.
type Approvals struct{ path string }

// An Approval is one worker's entry.
type Approval struct {
	Key  link.Pin `json:"key"`
	Name string   `json:"name"` // the one that it asked with

	// Changes counts its approvals and removals, so it is odd while the worker may join.
	// Of two lists' entries for one key, the one with more changes is the newer.
	Changes int64 `json:"changes"`
}

func (a Approval) holds() bool { return a.Changes%2 == 1 }

type approvalsFile struct {
	Version int        `json:"version"`
	Workers []Approval `json:"workers"`
}

// OpenApprovals returns those of the identity at path, unless their file is damaged.
func OpenApprovals(identityPath string) (*Approvals, error) {
	a := &Approvals{identityPath + ".approved"}
	_, err := a.read()
	return a, err
}

func (a *Approvals) read() ([]Approval, error) {
	data, err := a.Bytes()
	if err != nil || data == nil {
		return nil, err
	}
	all, err := parseApprovals(data)
	if err != nil {
		return nil, fmt.Errorf("%s %w; restore it, or remove it and approve the workers again", a.path, err)
	}
	return all, nil
}

// Bytes returns the file's content, for another list's [Approvals.Merge], or nil if there is no file.
func (a *Approvals) Bytes() ([]byte, error) {
	switch info, err := os.Stat(a.path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err == nil && info.Size() > maxApprovalsBytes:
		return nil, fmt.Errorf("%s has %d bytes, and the limit is %d", a.path, info.Size(), maxApprovalsBytes)
	}
	return os.ReadFile(a.path)
}

func parseApprovals(data []byte) ([]Approval, error) {
	var file approvalsFile
	if json.Unmarshal(data, &file) != nil || file.Version != approvalsVersion || len(file.Workers) > maxApprovals {
		return nil, errors.New("is not a list of approved workers that this swarm can read")
	}
	return file.Workers, nil
}

// List returns the workers that may join, in the order of their first approval.
func (a *Approvals) List() ([]Approval, error) {
	all, err := a.read()
	return slices.DeleteFunc(all, func(w Approval) bool { return !w.holds() }), err
}

// Has reports whether the worker with that key may join.
func (a *Approvals) Has(key link.Pin) bool {
	approved, _ := a.List() // A list that cannot be read admits nobody.
	return slices.ContainsFunc(approved, func(w Approval) bool { return w.Key == key })
}

func (a *Approvals) add(key link.Pin, name string) error {
	return a.update(func(known map[link.Pin]Approval) []Approval {
		if known[key].holds() {
			return nil
		}
		return []Approval{{key, name, known[key].Changes + 1}}
	})
}

// Remove takes back a worker's approval.
func (a *Approvals) Remove(key link.Pin) error {
	return a.update(func(known map[link.Pin]Approval) []Approval {
		if !known[key].holds() {
			return nil
		}
		return []Approval{{key, known[key].Name, known[key].Changes + 1}}
	})
}

// Merge takes in the approvals and removals of another coordinator's file.
func (a *Approvals) Merge(data []byte) error {
	theirs, err := parseApprovals(data)
	if err != nil {
		return fmt.Errorf("what the other coordinator sent %w", err)
	}
	return a.update(func(known map[link.Pin]Approval) []Approval {
		return slices.DeleteFunc(theirs, func(w Approval) bool { return w.Changes <= known[w.Key].Changes })
	})
}

// update stores the entries that change returns, in place of any with the same keys.
func (a *Approvals) update(change func(known map[link.Pin]Approval) []Approval) error {
	lock := flock.New(a.path + ".lock")
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("cannot keep approvals beside the identity: %w", err)
	}
	defer lock.Close()
	all, err := a.read()
	if err != nil {
		return err
	}
	known := make(map[link.Pin]Approval)
	for _, w := range all {
		known[w.Key] = w
	}
	changed := change(known)
	if len(changed) == 0 {
		return nil
	}
	for _, w := range changed {
		if _, ok := known[w.Key]; !ok {
			all = append(all, w)
		}
		known[w.Key] = w
	}
	if len(all) > maxApprovals {
		return fmt.Errorf("%s has its limit of %d workers", a.path, maxApprovals)
	}
	for i, w := range all {
		all[i] = known[w.Key]
	}
	data, _ := json.MarshalIndent(approvalsFile{approvalsVersion, all}, "", "  ") // It is plain data.
	if err := atomicfile.WriteBytes(a.path, 0o600, append(data, '\n')); err != nil {
		return fmt.Errorf("cannot keep approvals beside the identity: %w", err)
	}
	return nil
}
