package handshake

import "slices"

// A Capability is something that one end can do. Each end names its own, ignores
// names that it does not know, and is asked for nothing that it has not named.
type Capability string

// The capabilities.
const (
	CanTrain        Capability = "train"        // leases that ask for a gradient
	CanEvaluate     Capability = "evaluate"     // leases that ask for a held-out loss
	CanStepLocally  Capability = "local_steps"  // leases that ask for several optimizer steps
	CanPulse        Capability = "pulse"        // see [Welcome.Pulse]
	CanFingerprint  Capability = "fingerprint"  // see [Ready.Script]
	CanCacheSamples Capability = "sample_cache" // see [Welcome.Cacheable] and [Ready.Cache]
	CanMove         Capability = "standing"     // a [Standing] whenever the run's second coordinator changes
	CanRunVariants  Capability = "variants"     // models that depart from Llama
	CanRunConvnet   Capability = "convnet"      // the classifier of pictures
)

// Capabilities returns those of this build.
func Capabilities() []Capability {
	return []Capability{CanTrain, CanEvaluate, CanStepLocally, CanPulse, CanFingerprint, CanCacheSamples, CanMove, CanRunVariants, CanRunConvnet}
}

// Can reports whether the worker has a capability. The first release names none,
// and has the two kinds of lease that there were.
func (h Hello) Can(c Capability) bool {
	if len(h.Capabilities) == 0 {
		return c == CanTrain || c == CanEvaluate
	}
	return slices.Contains(h.Capabilities, c)
}
