// Package fleetsim holds only tests. They drive the real scheduler and the real
// rule for --compress auto with simulated time, machines and shared links, and
// keep the tables of docs/large-fleets.md current.
package fleetsim
