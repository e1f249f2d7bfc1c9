package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// contract gathers what is wrong with one request, and the text that it shows.
type contract struct {
	body   []byte
	faults []error
	shown  []string
}

func (c *contract) require(holds bool, rule string) {
	if !holds {
		c.faults = append(c.faults, errors.New(rule))
	}
}

func decode[T any](c *contract) (payload T) {
	c.require(json.Unmarshal(c.body, &payload) == nil, "the body must have the documented shape")
	return payload
}

// active matches a mention, a link, or markup that could make one.
var active = regexp.MustCompile(`[<>]|@\w|\]\(|://`)

// show takes text of 1 to most UTF-16 units.
func (c *contract) show(what, text string, most int) {
	n := len(utf16.Encode([]rune(text)))
	c.require(n >= 1 && n <= most, fmt.Sprintf("%s must have 1 to %d characters, not %d", what, most, n))
	c.require(!active.MatchString(text), what+" must be inert, and has "+active.FindString(text))
	c.require(!strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\n' || r == '\u202e' }), what+" must have no controls")
	c.shown = append(c.shown, text)
}

// link takes an address that can be followed, if there is one.
func (c *contract) link(address string) {
	if address != "" {
		c.require(plainLink.MatchString(address), "a link must be one plain address")
		c.shown = append(c.shown, "Link: "+address)
	}
}

var (
	plainLink  = regexp.MustCompile(`^https?://[\w.:/-]+$`)
	slackLink  = regexp.MustCompile(`^<([^|]+)\|[\w ]+>$`)
	fencedText = regexp.MustCompile("^([*\\w: -]+\n```\n[^`]+\n```)(?:\n(.+))?$")
)

func (c *contract) showFenced(text string, most int) {
	parts := fencedText.FindStringSubmatch(text)
	if c.require(parts != nil, "all but plain words and a link must be in one code block"); parts != nil {
		c.show("the text", parts[1], most-(len(text)-len(parts[1])))
		c.link(parts[2])
	}
}

func (r *Receiver) check(request *http.Request, body []byte) (string, error) {
	c := &contract{body: body}
	c.require(request.Method == http.MethodPost && request.Header.Get("Content-Type") == "application/json", "it must be a POST of JSON")
	c.require(request.URL.Path == "/hooks/"+r.Token && request.URL.Query().Get("sig") == r.Token, "the URL must be kept")
	c.require(utf8.Valid(body), "the body must be UTF-8")
	if n := len(r.tries); r.Format != "json" && n > 1 {
		c.require(r.tries[n-1].Sub(r.tries[n-2]) > 900*time.Millisecond, "it must get at most one request a second")
	}
	type message struct{ Text string }
	switch r.Format {
	case "slack":
		c.slack()
	case "discord":
		c.discord(request)
	case "teams":
		c.teams()
	case "mattermost":
		c.showFenced(decode[message](c).Text, 16_383)
	case "google_chat":
		c.require(len(body) <= 32_000, "a message must be at most 32,000 bytes")
		c.showFenced(decode[message](c).Text, 32_000)
	case "pagerduty":
		c.pagerDuty(r.Secret)
	case "alertmanager":
		c.alertmanager()
	default:
		c.standard(request, r.Secret)
	}
	return strings.Join(c.shown, "\n"), errors.Join(c.faults...)
}

func (c *contract) slack() {
	m := decode[struct {
		Text   string
		Blocks []struct {
			Type string
			Text struct {
				Type, Text string
				Emoji      *bool
			}
		}
	}](c)
	c.require(len(m.Blocks) <= 50, "there must be at most 50 blocks")
	c.require(!strings.Contains(strings.ReplaceAll(m.Text, "&amp;", ""), "&"), "& must be escaped")
	c.show("the text", m.Text, 4000)
	for _, block := range m.Blocks {
		if link := slackLink.FindStringSubmatch(block.Text.Text); link != nil && block.Text.Type == "mrkdwn" {
			c.require(block.Text.Emoji == nil, "only plain text may have emoji")
			c.link(link[1])
			continue
		}
		c.require(block.Text.Type == "plain_text", "blocks must be plain text")
		c.show("a "+block.Type, block.Text.Text, map[string]int{"header": 150, "section": 3000}[block.Type])
	}
}

func (c *contract) discord(request *http.Request) {
	m := decode[struct {
		Content string
		Allowed struct{ Parse []string } `json:"allowed_mentions"`
	}](c)
	c.require(request.URL.Query().Get("wait") == "true", "without wait=true, a message can be lost unseen")
	c.require(m.Allowed.Parse != nil && len(m.Allowed.Parse) == 0, "mentions must be turned off")
	c.showFenced(m.Content, 2000)
}

func (c *contract) teams() {
	m := decode[struct {
		Type        string
		Attachments []struct {
			ContentType string
			Content     struct {
				Type    string
				Actions []struct{ Type, URL string }
				Body    []struct {
					Type    string
					Inlines []struct{ Type, Text string }
				}
			}
		}
	}](c)
	c.require(len(c.body) <= 28_000 && m.Type == "message" && len(m.Attachments) == 1, "it must be a message of one card, in 28 kB")
	for _, card := range m.Attachments {
		c.require(card.ContentType == "application/vnd.microsoft.card.adaptive" && card.Content.Type == "AdaptiveCard", "the card must be adaptive")
		for _, action := range card.Content.Actions {
			c.require(action.Type == "Action.OpenUrl", "a webhook's card can only open links")
			c.link(action.URL)
		}
		for _, block := range card.Content.Body {
			for _, run := range block.Inlines {
				c.require(block.Type == "RichTextBlock" && run.Type == "TextRun", "only a TextRun does not render Markdown")
				c.show("a run", run.Text, 28_000)
			}
		}
	}
}

func (c *contract) pagerDuty(key string) {
	e := decode[struct {
		RoutingKey string `json:"routing_key"`
		Action     string `json:"event_action"`
		DedupKey   string `json:"dedup_key"`
		Links      []struct{ Href string }
		Payload    struct {
			Summary, Source, Severity string
			Details                   struct{ Details string } `json:"custom_details"`
		}
	}](c)
	c.require(e.RoutingKey == key && e.DedupKey != "" && len(e.DedupKey) <= 255 && len(c.body) <= 512<<10, "it needs both keys, in 512 kB")
	if c.shown = append(c.shown, e.Action+" "+e.DedupKey); e.Action == "resolve" {
		return
	}
	c.require(e.Action == "trigger" && e.Payload.Source != "", "it must be a trigger with a source")
	c.require(slices.Contains([]string{"critical", "error", "warning", "info"}, e.Payload.Severity), "the severity must be known")
	c.show("the summary", e.Payload.Summary, 1024)
	c.show("the details", e.Payload.Details.Details, 512<<10)
	for _, link := range e.Links {
		c.link(link.Href)
	}
}

func (c *contract) alertmanager() {
	for _, a := range decode[[]struct {
		Labels, Annotations map[string]string
		StartsAt, EndsAt    time.Time
		GeneratorURL        string
	}](c) {
		c.require(a.Labels["alertname"] != "" && !a.EndsAt.Before(a.StartsAt), "an alert needs a name, and cannot end before it starts")
		for _, value := range a.Labels {
			c.show("a label", value, 255)
		}
		c.show("the annotations", a.Annotations["summary"]+"\n"+a.Annotations["description"], 4000)
		c.link(a.GeneratorURL)
	}
}

func (c *contract) standard(request *http.Request, secret string) {
	verifier, err := standardwebhooks.NewWebhook(secret)
	c.require(err == nil && verifier.Verify(c.body, request.Header) == nil, "the signature must verify")
	c.require(!strings.Contains(request.Header.Get("webhook-id"), "."), "the id must have no dot")
	e := decode[struct {
		Type      string
		Timestamp time.Time
		Data      struct{ Title, Text, URL string }
	}](c)
	c.require(strings.Contains(e.Type, ".") && !e.Timestamp.IsZero(), "it needs a dotted type and a timestamp")
	if strings.HasPrefix(e.Type, "alert.") {
		c.show("the text", e.Data.Title+"\n"+e.Data.Text, 4000)
		c.link(e.Data.URL)
	}
}
