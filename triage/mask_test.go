package triage

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestErrorsAreMasked(t *testing.T) {
	for message, want := range map[string]string{
		"Order 4711 not found.":                                       "Order {n} not found.",
		"no user 6f1c2b9e-1d2a-4c3b-9a7e-0123456789ab (ORD-17)":       "no user {id} ({id})",
		"can't mail ann.lee+x@example.com: refused":                   "can't mail {email}: refused",
		`Unknown name "Ann \"A\" Lee" in 'O'Brien Ltd', or “Bo”`:      "Unknown name {value} in {value}, or {value}",
		"password = hunter two":                                       "password = {value}",
		"users=[ann, bo] t={a} u=<b>":                                 "users={value} t={value} u={value}",
		"Customer[name=Ann Lee, x]":                                   "Customer[name={value}, x]",
		"Key (a)=(Acme (UK) Ann) is":                                  "Key (a)={value} is",
		"no 'd'Émile Zola' here":                                      "no {value} here",
		"KeyError: b'secret'":                                         "KeyError: b{value}",
		`unclosed "Ann Lee`:                                           "unclosed {value}",
		"Key (name)=(Ann Lee) already exists":                         "Key (name)={value} already exists",
		"login failed for user=ann password=hunter":                   "login failed for user={value} password={value}",
		"GET https://ann:pw@example.com/a?b=(c) took 1.5s":            "GET {url} took {id}",
		"connect 10.0.0.7:5432 at 2027-01-02 10:00:00 cost 1,299.50":  "connect {n} at {n} cost {n}",
		"ids [1, 22, 333] and hash deadbeefcafe":                      "ids [{n}] and hash {id}",
		"\n  first line\n  at Secret.Stack(Line.java:7)":              "first line",
		"NullPointerException in com.shop.OrderService.placeOrderNow": "NullPointerException in com.shop.OrderService.placeOrderNow",
	} {
		assert.Equal(t, want, Summarise("", message))
	}
	assert.Equal(t, "Amazon.S3.S3Exception: no key {value}", Summarise("Amazon.S3.S3Exception", "no key 'a'"))
	assert.Equal(t, "{n}", Summarise("4111111111111111", ""))
	assert.Equal(t, "failed for {email}", Summarise("failed for ann@example.com", ""))
}

func FuzzMask(f *testing.F) {
	f.Add(`Key (a)=(b) "c\"" d@e.f 'g' 1, 2 h://i`)
	f.Fuzz(func(t *testing.T, message string) {
		summary := Summarise("", CleanText(message))
		require.True(t, utf8.ValidString(summary) && len(summary) <= maxSummaryBytes, summary)
		require.False(t, strings.ContainsFunc(summary, unicode.IsDigit), summary)
	})
}
