package framework

import (
	"strconv"

	"coroner/triage/wire"
)

// rascal's republish and forward strategies write a table in one header.
type rascal struct{}

const rascalHeader = "rascal"

func (rascal) marks() []string { return []string{rascalHeader} }

func (rascal) read(m *Message) (Report, bool) {
	table, _ := m.Header.Headers.Get(rascalHeader).Table()
	failure, _ := table.Get("error").Table()
	r := Report{
		Framework: "rascal", Moved: true, Origin: textIn(table, "originalQueue"),
		ErrorType: textIn(failure, "code"), ErrorMessage: textIn(failure, "message"),
	}
	if code, ok := failure.Get("code").Int(); ok {
		r.ErrorType = strconv.FormatInt(code, 10)
	}
	r.Exchange, r.HasExchange = table.Get("originalExchange").Text()
	r.RoutingKey, r.HasRoutingKey = table.Get("originalRoutingKey").Text()
	// A message that was only encrypted, or forwarded by the application, has the table too.
	return r, table.Get("recovery").Kind() == wire.KindTable
}

func (rascal) undo(m *Message) {
	table, _ := m.Header.Headers.Get(rascalHeader).Table()
	m.set(rascalHeader, wire.Nested(table.AppendWithout(nil, named("recovery", "error", "redeliveries"))))
	m.strip(named("CC"))
}
