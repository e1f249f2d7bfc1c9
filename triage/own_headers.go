package triage

import (
	"slices"

	"coroner/triage/framework"
	"coroner/triage/wire"
)

// OwnHeaders names the headers in which a user's applications record a failure.
// Of each list, the first that a message has is used.
type OwnHeaders struct {
	Origin, Error, ErrorType, MessageType []string
}

// complete fills in what no framework has recorded. The broker's own record of the origin wins.
func (o *OwnHeaders) complete(r *framework.Report, headers wire.Table, hasOrigin bool) (found bool) {
	fill := func(field *string, names []string) {
		for _, name := range names {
			if text, _ := headers.Get(name).Text(); *field == "" && text != "" {
				*field, found = text, true
			}
		}
	}
	if r.Moved || !hasOrigin {
		fill(&r.Origin, o.Origin)
		r.Moved = r.Moved || found
	}
	fill(&r.ErrorMessage, o.Error)
	fill(&r.ErrorType, o.ErrorType)
	fill(&r.MessageType, o.MessageType)
	return found
}

// isMark reports a header that is taken off on the way back.
func (o *OwnHeaders) isMark(name string) bool {
	return slices.Contains(o.Origin, name) || slices.Contains(o.Error, name) || slices.Contains(o.ErrorType, name)
}
