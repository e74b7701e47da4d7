package status

// A Request is a machine that asks to join, and waits for the owner's approval.
type Request struct {
	Code    string `json:"code"`
	Name    string `json:"name"` // as the machine gives it, which proves nothing
	Address string `json:"address"`

	// MoreDigits says that the code goes on with six digits that only the worker shows.
	MoreDigits bool `json:"more_digits,omitempty"`
}

// FullCode returns the code with a question mark for each digit that only the worker shows.
func (r Request) FullCode() string {
	if r.MoreDigits {
		return r.Code + "-??????"
	}
	return r.Code
}

// Approved is a worker that may join without the token.
type Approved struct {
	Key       string `json:"key"`  // its fingerprint
	Name      string `json:"name"` // in the run if it is connected, and otherwise as it asked
	Connected bool   `json:"connected"`
}

// Access is who asks to join, and who has been let in.
type Access struct {
	Asking   []Request  `json:"asking"`
	Approved []Approved `json:"approved"`
}

// A Follower is a second coordinator, which takes over if the first is lost.
type Follower struct {
	Address   string `json:"address"`
	Connected bool   `json:"connected"`
	Step      int64  `json:"step"` // from which it would go on; -1 until it has a copy
}
