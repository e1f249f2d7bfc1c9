package triage

import (
	"math"
	"regexp"
	"strconv"
	"strings"
)

// FormatCount writes a number with commas.
func FormatCount(n int64) string {
	text := strconv.FormatInt(n, 10)
	for at := len(text) - 3; at > 0 && text[at-1] != '-'; at -= 3 {
		text = text[:at] + "," + text[at:]
	}
	return text
}

// FormatRate writes a rate to one decimal place if it is small, and otherwise to none.
func FormatRate(rate float64) string {
	if rate < 10 {
		return strconv.FormatFloat(math.Round(rate*10)/10, 'f', -1, 64)
	}
	return FormatCount(int64(math.Round(rate)))
}

// DescribeRate words a limit in letters a second, of which zero is none.
func DescribeRate(rate float64) string {
	if rate == 0 {
		return "at any rate"
	}
	return "at most " + strconv.FormatFloat(rate, 'g', 6, 64) + " a second"
}

// Plural writes a count and its noun.
func Plural[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return FormatCount(int64(n)) + " " + noun + "s"
}

// ResumeCommand returns the command that lifts a DLQ's hold.
func ResumeCommand(dlq DLQ) string {
	command := "coroner resume --source " + ShellWord(dlq.Source) + " "
	if strings.HasPrefix(dlq.Queue, "-") {
		command += "-- "
	}
	return command + ShellWord(dlq.Queue)
}

var plainWord = regexp.MustCompile(`^[\w.,:/@-]+$`)

// ShellWord quotes text, if it needs it, so that a shell passes it on as one argument.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
