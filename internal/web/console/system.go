package console

import (
	"cmp"
	"fmt"

	"coroner/archive"
	"coroner/internal/doctor"
	"coroner/internal/web/desk"
	"coroner/triage"
)

var (
	silencesPage = tabPage[silencesView]("silences", "Silences")
	webhooksPage = tabPage[[]archive.Webhook]("webhooks", "Webhooks")
	auditPage    = tabPage[paged[archive.Action]]("audit", "Audit log")
	doctorPage   = tabPage[[]checkupView]("doctor", "Doctor")
)

type silencesView struct {
	Items []desk.Silence
	Keys  []string
}

func silences(v *visit) error {
	listing, err := v.desk.Silences(v.Context())
	return show(v, silencesPage, silencesView{listing.Items, triage.GroupKeys}, err)
}

func addSilence(v *visit) error {
	terms, err := v.postedTerms()
	if err != nil {
		return err
	}
	if value := v.field("value"); value != "" {
		terms = append(terms, triage.Term{Key: v.field("key"), Value: value})
	}
	silence, err := v.desk.AddSilence(v.Context(), terms, false, v.field("for"), v.field("note"))
	if err != nil {
		return err
	}
	return v.redirect(cmp.Or(v.field("back"), "./silences"), "Alerts are held back for "+triage.FormatDuration(silence.ExpiresAt.Sub(silence.CreatedAt))+".")
}

func liftSilence(v *visit) error {
	if err := v.desk.LiftSilence(v.Context(), v.id); err != nil {
		return err
	}
	return v.redirect("./silences", fmt.Sprintf("Silence %d is lifted.", v.id))
}

func webhooks(v *visit) error {
	listing, err := v.desk.Webhooks(v.Context())
	return show(v, webhooksPage, listing.Items, err)
}

func retryWebhook(v *visit) error {
	name := v.PostForm.Get("name")
	if _, err := v.desk.RetryWebhook(v.Context(), name); err != nil {
		return err
	}
	return v.redirect("./webhooks", name+" is tried again now.")
}

func audit(v *visit) error {
	page, err := desk.ReadPage(v.query)
	if err != nil {
		return err
	}
	listing, err := v.desk.Audit(v.Context(), page)
	return show(v, auditPage, newPaged(v, listing), err)
}

type checkupView struct {
	desk.Checkup
	Findings     []doctor.Finding // the worst
	MoreFindings int64
	Picture      picture
}

func checkups(v *visit) error {
	const shownFindings = 100
	listing, err := v.desk.Checkups()
	views := make([]checkupView, len(listing.Items))
	for i, c := range listing.Items {
		if views[i].Checkup = c; c.Report != nil {
			shown := min(len(c.Report.Findings), shownFindings)
			views[i] = checkupView{c, c.Report.Findings[:shown], int64(len(c.Report.Findings) - shown), draw(c.Report.Graph)}
		}
	}
	return show(v, doctorPage, views, err)
}
