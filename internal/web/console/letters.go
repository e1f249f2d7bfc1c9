package console

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"coroner/archive"
	"coroner/internal/web/desk"
	"coroner/triage"
)

var (
	lettersPage = tabPage[lettersView]("letters", "Letters")
	letterPage  = newPage("letter", "Letters", func(l letterView) string { return fmt.Sprint("Letter ", l.ID) })
)

type lettersView struct {
	List   paged[archive.Letter]
	Filter filter
	States []choice
}

var letters = selecting(func(v *visit, f filter, selector *triage.Selector) error {
	page, err := desk.ReadPage(v.query)
	if err != nil {
		return err
	}
	listing, err := v.desk.Letters(v.Context(), selector, page)
	states := []string{""}
	for _, state := range triage.States {
		states = append(states, string(state))
	}
	return show(v, lettersPage, lettersView{newPaged(v, listing), f, f.choices("state", strings.Join(v.query["state"], ","), "all", states...)}, err)
})

// Limits on what one page shows of a letter's headers and history, which a publisher can make as long as it likes.
const (
	shownValueBytes = 16 << 10
	shownRows       = 200
)

type letterView struct {
	*desk.File
	Rows, Traces, Props []row
	MoreRows            int64
	Chain               []attempt // empty for a letter that was never sent
	Body                []piece
}

// IsOffRecord reports a verdict that is not among the deaths, as when a framework has moved the message.
func (l letterView) IsOffRecord() bool {
	return l.Reason != triage.Unknown && !slices.ContainsFunc(l.Deaths, func(d triage.Death) bool { return d.Reason == string(l.Reason) && d.Queue == l.OriginQueue })
}

type row struct{ Name, Type, Text string }

type attempt struct {
	archive.Letter
	Sends []archive.Republish
}

func letter(v *visit) error {
	file, err := v.desk.File(v.Context(), v.id)
	if err != nil {
		return err
	}
	l := letterView{File: file}
	l.Deaths = l.Deaths[max(len(l.Deaths)-shownRows, 0):]
	l.addHeaders()
	var properties map[string]json.RawMessage
	_ = json.Unmarshal(file.Properties, &properties) // a viewer has none
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		l.Props = append(l.Props, row{Name: name, Text: triage.Field{Value: properties[name]}.Text()})
	}
	for i := 0; i < len(file.Attempts) && len(file.Attempts)+len(file.Republishes) > 1; i++ {
		sends := slices.DeleteFunc(slices.Clone(file.Republishes), func(r archive.Republish) bool { return r.LetterID != file.Attempts[i].ID })
		l.Chain = append(l.Chain, attempt{file.Attempts[i], sends})
	}
	if file.Preview != nil {
		l.Body = highlight(*file.Preview)
	}
	return show(v, letterPage, l, nil)
}

func (l *letterView) addHeaders() {
	for _, field := range l.Fields {
		switch {
		case len(l.Rows)+len(l.Traces) == shownRows:
			l.MoreRows++
		case field.IsTrace():
			l.Traces = append(l.Traces, row{field.Name, field.Type, triage.Clip(field.Text(), 4*shownValueBytes)})
		case field.Name != "x-death" || len(l.Deaths) == 0: // the history shows it
			l.Rows = append(l.Rows, row{field.Name, field.Type, triage.Clip(field.Text(), shownValueBytes)})
		}
	}
}

// piece is a run of text with one colour.
type piece struct{ Class, Text string }

var jsonToken = regexp.MustCompile(`("(?:[^"\\]|\\.)*")(:?)|[\w.+-]+`)

// highlight colours JSON, unless there is so much that it would slow the page.
func highlight(p triage.Preview) (pieces []piece) {
	const most = 16 << 10
	done := 0
	if p.Form == "JSON" && len(p.Text) <= most {
		for _, at := range jsonToken.FindAllStringSubmatchIndex(p.Text, -1) {
			class, end := "literal", at[1]
			if at[4] < at[5] {
				class, end = "key", at[3]
			} else if at[2] >= 0 {
				class = "string"
			}
			pieces, done = append(pieces, piece{Text: p.Text[done:at[0]]}, piece{class, p.Text[at[0]:end]}), end
		}
	}
	return append(pieces, piece{Text: p.Text[done:]})
}
