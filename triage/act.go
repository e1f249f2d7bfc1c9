package triage

// Act says who does something, and why, for the audit log.
type Act struct {
	Who  string
	Note string
	// Owners is whose letters it is done to, if that is known. Tokens that are limited to them may read of it.
	Owners []string
}
