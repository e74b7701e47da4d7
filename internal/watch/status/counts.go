package status

// These are the keys of [Run.Counts], under which refusals and repairs are counted.
const (
	CountResync        = "resync"
	CountStale         = "stale_gradient"
	CountNotFinite     = "non_finite_gradient"
	CountMalformed     = "malformed_gradient"
	CountOutlier       = "outlier_gradient"
	CountFailedLease   = "failed_lease"
	CountNotEvaluated  = "non_finite_evaluation"
	CountSetAside      = "worker_set_aside"
	CountRefusedLink   = "refused_link"
	CountBreach        = "protocol_breach"
	CountUnknownFrame  = "unknown_frame"
	CountGossipedDeath = "gossiped_death"
	CountFailedSave    = "failed_save"
	CountFailedSpool   = "failed_spool"
)
