package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"coroner/triage"
)

// table aligns columns. Its cells can hold any text.
type table struct{ *tabwriter.Writer }

func newTable(out io.Writer) table { return table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)} }

func (t table) row(cells ...string) {
	for i := range cells {
		cells[i] = inert(cells[i])
	}
	fmt.Fprintln(t, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}

// heading is a row after a blank line.
func (t table) heading(cells ...string) {
	t.line("")
	t.row(cells...)
}

// line writes text that spans the columns.
func (t table) line(format string, args ...any) { t.row(fmt.Sprintf(format, args...)) }

func inert(text string) string      { return triage.Inert(text) }
func inertLines(text string) string { return triage.InertLines(text) }

// say prints one line.
func say(cmd *cobra.Command, format string, args ...any) error {
	_, err := fmt.Fprintln(cmd.OutOrStdout(), inert(fmt.Sprintf(format, args...)))
	return err
}

func showTime(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }

// printJSON escapes what encoding/json leaves and a terminal could act on.
func printJSON[T any](out io.Writer, value T) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(out, inertJSON(text.String()))
	return err
}

func inertJSON(text string) string {
	return triage.Escape(text, "\n", func(r rune) (escaped string) {
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped += fmt.Sprintf(`\u%04x`, unit)
		}
		return escaped
	})
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func ago(t time.Time) string { return triage.Ago(t, time.Now()) }

func id(n int64) string { return strconv.FormatInt(n, 10) }
