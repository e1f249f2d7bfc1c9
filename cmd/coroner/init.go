package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"coroner/consumer"
	"coroner/internal/config"
	"coroner/internal/doctor"
	"coroner/internal/scout"
	"coroner/internal/topology"
	"coroner/triage"
)

func newInit(env *config.Env) *cobra.Command {
	var shadow, overHTTP, remove bool
	cmd := &cobra.Command{
		Use:   "init [FILE]",
		Short: "Look at a broker and write a starter config file",
		Long: `Look at the broker of CORONER_AMQP_URL and CORONER_MANAGEMENT_URL, and write a starter config file to FILE or to
standard output. It changes nothing on the broker, and never overwrites a file.

With --shadow it prints the commands that make a bounded copy of each DLQ, and FILE drains only those copies.`,
		Example: "  coroner init coroner.yaml\n  coroner init --shadow trial.yaml > make-copies.sh",
		Args:    cobra.MaximumNArgs(1),
	}
	cmd.Flags().BoolVar(&shadow, "shadow", false, "try Coroner on copies of the dead letters, and take nothing")
	cmd.Flags().BoolVar(&overHTTP, "http", false, "with --shadow, print curl commands in place of rabbitmqctl")
	cmd.Flags().BoolVar(&remove, "remove", false, "with --shadow, print the commands that remove the copies")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		source, hasEndpoint, err := env.Managed()
		switch {
		case err != nil:
			return err
		case !hasEndpoint || !source.Management.IsSet():
			return errors.New("set CORONER_AMQP_URL, as amqp://user:password@host:5672/vhost, and CORONER_MANAGEMENT_URL, as http://host:15672")
		case !shadow && (overHTTP || remove), remove && len(args) > 0:
			return errors.New("--http and --remove are for --shadow, and --remove takes no file")
		case shadow && !remove && env.HasSource():
			return errors.New("CORONER_QUEUES or CORONER_DISCOVER is set, so `coroner serve` would drain real DLQs beside the copies; unset both")
		}
		b, err := source.Management.Look(cmd.Context(), source.Endpoint.Vhost())
		if err != nil {
			return failed(err)
		}
		s := starter{cmd: cmd, source: source, broker: b, vhost: b.Vhosts[0], overHTTP: overHTTP}
		switch {
		case remove:
			return failed(s.printCommands(doctor.RemoveShadow(s.vhost, source.Management.String())))
		case shadow:
			return failed(s.shadow(args))
		}
		known, _ := knownDLQs(cmd.Context(), *env) // without them, a consumer of Coroner's may count as another's
		return failed(s.write(args, s.drainingConfig(known)))
	}
	return cmd
}

type starter struct {
	cmd      *cobra.Command
	source   consumer.Source
	broker   *topology.Broker
	vhost    *topology.Vhost
	overHTTP bool
}

// note goes to standard error, so that standard output is only the file or the commands.
func (s starter) note(format string, args ...any) {
	fmt.Fprintln(s.cmd.ErrOrStderr(), inert(fmt.Sprintf(format, args...)))
}

func (s starter) write(args []string, text string) error {
	if len(args) == 0 || args[0] == "-" {
		_, err := fmt.Fprint(s.cmd.OutOrStdout(), text)
		return err
	}
	file, err := os.OpenFile(args[0], os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and is left as it is; name another file", args[0])
	} else if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Close()); err == nil {
		s.note("Wrote %s. See what it would drain with: coroner serve --dry-run --config %s", args[0], triage.ShellWord(args[0]))
	}
	return err
}

func (s starter) shadow(args []string) error {
	plan := doctor.PlanShadow(s.vhost, s.source.Management.String())
	for _, missed := range plan.Missed {
		s.note("%s", missed)
	}
	var lines []string
	for _, name := range plan.Queues {
		if quoted, ok := config.Quote(name); ok {
			lines = append(lines, "      - "+quoted)
		}
	}
	if len(lines) == 0 {
		return fmt.Errorf("the vhost %q has no DLQ that can be copied; `coroner doctor` shows where its dead letters go", s.vhost.Name)
	}
	if len(args) == 0 {
		s.note("To get a config file that drains only the copies, name one: coroner init --shadow trial.yaml")
	} else if err := s.write(args, s.config("shadow", "    # Copies only. A replay would still send to the real origin.\n    queues:\n"+strings.Join(lines, "\n")+"\n")); err != nil {
		return err
	}
	s.note("To remove the copies afterwards: coroner init --shadow --remove")
	return s.printCommands(plan.Make)
}

func (s starter) printCommands(fix doctor.Fix) error {
	commands := fix.Rabbitmqctl
	if s.note("%s", fix.Summary); s.overHTTP {
		commands = fix.HTTP
		s.note("Set %s to user:password of a policymaker who may configure the queues, write to them and read their exchanges.", doctor.LoginVariable)
	}
	// Each waits for the one before, since a copy must not be bound without its policy.
	_, err := fmt.Fprintln(s.cmd.OutOrStdout(), strings.Join(commands, " &&\n"))
	return err
}

// judge says of each DLQ and delay queue whether discovery would take it.
func (s starter) judge(known []triage.DLQStatus) []scout.Verdict {
	verdicts := scout.Candidates(s.vhost)
	scout.Vet(s.cmd.Context(), s.source, verdicts, known, func(string) bool { return true })
	return verdicts
}

func (s starter) drainingConfig(known []triage.DLQStatus) string {
	for _, sentence := range s.broker.Unseen {
		s.note("Not checked: %s", sentence)
	}
	byEnvironment := scout.Apply(s.source, scout.Choose(s.source, s.vhost)).Queues
	var taken, left strings.Builder
	count := 0
	for _, verdict := range s.judge(known) {
		q, why := s.vhost.Queue(verdict.Queue), verdict.Why
		quoted, canName := config.Quote(q.Name)
		switch {
		case slices.Contains(byEnvironment, q.Name) || slices.Contains(s.source.Queues, q.Name):
			why = "the environment names it"
		case why == "" && !canName:
			why = "its name cannot be written here, so use discover"
		case why == "" && count == consumer.MaxQueues:
			why = "one source has no room for more"
		}
		if why != "" {
			fmt.Fprintf(&left, "    #   %s: %s\n", quoted, inert(why))
			continue
		}
		if count++; q.Load != nil && q.Load.Ready > 0 {
			why = fmt.Sprintf("; %s waiting", triage.Plural(q.Load.Ready, "letter"))
		}
		fmt.Fprintf(&taken, "      - %s  # %s%s\n", quoted, inert(q.Why), why)
	}
	const discover = "    # Also drain each DLQ that matches, as it appears. Delay queues and queues with other consumers are left.\n"
	text := "    # No DLQ was found to name.\n" + discover + `    discover: ["*.dlq"]` + "\n"
	if count > 0 {
		text = "    # Draining takes the messages out of these queues, and keeps them in PostgreSQL.\n    queues:\n" + taken.String() +
			discover + `    # discover: ["*.dlq"]` + "\n"
	}
	if text += `    # exclude: ["audit.*"]` + "\n"; left.Len() > 0 {
		text += "    # Left out:\n" + left.String()
	}
	if losses := doctor.Examine(s.broker, doctor.Setup{}).Count(doctor.Loss); losses > 0 {
		s.note("This broker can lose dead letters: `coroner doctor` has %s about that.", triage.Plural(losses, "finding"))
	}
	return s.config("main", text)
}

func (s starter) config(name, queues string) string {
	return inert(fmt.Sprintf("# Coroner's settings for the vhost %q, on RabbitMQ %s.", s.vhost.Name, s.broker.Version.Text)) + `
# As it stands, letters are stored and stay open. Nothing is sent back, and nothing is deleted.
sources:
  - name: ` + name + `
    url: ${CORONER_AMQP_URL}
    management_url: ${CORONER_MANAGEMENT_URL}
` + queues + `
# Where alerts go.
# webhooks:
#   oncall: {format: slack, url: "${SLACK_URL}"}
# notify: oncall

# The first route that matches a letter takes it. Try them on stored letters with: coroner routes test
# routes:
#   - name: overflow
#     match: {reason: maxlen}
#     republish: {delay: 30s, max_attempts: 3}
#   - name: stale
#     match: {reason: expired}
#     archive: {}
`
}
