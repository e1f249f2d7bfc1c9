package webhook

import (
	"strings"
	"time"

	"coroner/triage"
	"coroner/triage/alert"
)

const linkText = "Open in Coroner"

var slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func renderSlack(_ *Hook, p *alert.Post, _ time.Time) ([]byte, error) {
	type text struct {
		Type  string `json:"type"`
		Text  string `json:"text"`
		Emoji *bool  `json:"emoji,omitzero"` // only plain text may have it
	}
	type block struct {
		Type string `json:"type"`
		Text text   `json:"text"`
	}
	n := p.Notice()
	blocks := []block{
		{"header", text{"plain_text", triage.Clip(n.Title, 150), new(false)}},
		{"section", text{"plain_text", n.Text(3000), new(false)}},
	}
	if p.URL != "" {
		blocks = append(blocks, block{"section", text{Type: "mrkdwn", Text: "<" + slackEscapes.Replace(p.URL) + "|" + linkText + ">"}})
	}
	return encode(struct {
		Text     string  `json:"text"` // for notifications
		Markdown bool    `json:"mrkdwn"`
		Blocks   []block `json:"blocks"`
	}{Text: slackEscapes.Replace(n.Title), Blocks: blocks})
}

// fenced is for services that read all text as markup. Only Coroner's own words, and its link, stand outside the code block.
func fenced(p *alert.Post, bold string, bytes int) string {
	n := p.Notice()
	start, end := bold+"Coroner: "+n.Headline+bold+"\n```\n"+n.Title+"\n", "\n```"
	if p.URL != "" {
		end += "\n" + p.URL
	}
	return start + n.Text(bytes-len(start)-len(end)) + end
}

func renderDiscord(_ *Hook, p *alert.Post, _ time.Time) ([]byte, error) {
	const suppressEmbeds = 4
	type mentions struct {
		Parse []string `json:"parse"`
	}
	return encode(struct {
		Content string   `json:"content"`
		Allowed mentions `json:"allowed_mentions"`
		Flags   int      `json:"flags"`
	}{fenced(p, "**", 2000), mentions{[]string{}}, suppressEmbeds})
}

type plainMessage struct {
	Text string `json:"text"`
}

func renderMattermost(_ *Hook, p *alert.Post, _ time.Time) ([]byte, error) {
	return encode(plainMessage{fenced(p, "**", 4000)})
}

func renderGoogleChat(_ *Hook, p *alert.Post, _ time.Time) ([]byte, error) {
	return encode(plainMessage{fenced(p, "*", 4000)})
}

// renderTeams uses only TextRun, the one element that does not render Markdown.
func renderTeams(_ *Hook, p *alert.Post, _ time.Time) ([]byte, error) {
	type run struct {
		Type   string `json:"type"`
		Text   string `json:"text"`
		Weight string `json:"weight,omitzero"`
	}
	type block struct {
		Type    string `json:"type"`
		Inlines []run  `json:"inlines"`
	}
	type action struct {
		Type  string `json:"type"`
		Title string `json:"title"`
		URL   string `json:"url"`
	}
	type card struct {
		Schema  string   `json:"$schema"`
		Type    string   `json:"type"`
		Version string   `json:"version"`
		Body    []block  `json:"body"`
		Actions []action `json:"actions,omitzero"`
	}
	type attachment struct {
		ContentType string  `json:"contentType"`
		ContentURL  *string `json:"contentUrl"`
		Content     card    `json:"content"`
	}
	n := p.Notice()
	body := []block{{"RichTextBlock", []run{{"TextRun", n.Title, "Bolder"}}}}
	for line := range strings.SplitSeq(n.Text(6000), "\n") {
		body = append(body, block{"RichTextBlock", []run{{Type: "TextRun", Text: line}}})
	}
	var actions []action
	if p.URL != "" {
		actions = []action{{"Action.OpenUrl", linkText, p.URL}}
	}
	return encode(struct {
		Type        string       `json:"type"`
		Attachments []attachment `json:"attachments"`
	}{"message", []attachment{{
		ContentType: "application/vnd.microsoft.card.adaptive",
		Content:     card{"http://adaptivecards.io/schemas/adaptive-card.json", "AdaptiveCard", "1.2", body, actions},
	}}})
}
