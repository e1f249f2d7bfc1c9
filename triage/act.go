package triage

// Act says who does something, and why, for the audit log.
type Act struct {
	Who  string
	Note string
}
