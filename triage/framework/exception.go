package framework

import (
	"strings"
	"unicode"
)

// exception splits the first line of "Type: message". A line that starts with no type is all message.
func exception(text string) (errorType, message string) {
	line, _, _ := strings.Cut(text, "\n")
	line = strings.TrimSpace(line)
	errorType, message, _ = strings.Cut(line, ": ")
	errorType, _, _ = strings.Cut(errorType, " (0x") // .NET puts a native error code here
	if strings.ContainsFunc(errorType, unicode.IsSpace) {
		return "", line
	}
	return strings.TrimSuffix(errorType, ":"), message
}

// dotNetException returns the innermost exception in the text of Exception.ToString.
func dotNetException(text string) (errorType, message string) {
	heading, _, _ := strings.Cut(text, "\n   ") // where the frames begin
	return exception(afterLast(heading, " ---> "))
}

// afterLast returns all of text if it has no separator.
func afterLast(text, separator string) string {
	if at := strings.LastIndex(text, separator); at >= 0 {
		return text[at+len(separator):]
	}
	return text
}
