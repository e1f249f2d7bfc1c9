package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"coroner/archive"
	"coroner/consumer"
	"coroner/internal/config"
	"coroner/internal/doctor"
	"coroner/internal/ops"
	"coroner/internal/topology"
	"coroner/triage"
)

type doctorFlags struct {
	definitions, version, vhost, source string
	allVhosts, graph                    bool
}

func newDoctor(env *config.Env) *cobra.Command {
	var f doctorFlags
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find where the broker loses dead letters",
		Long: `Find where the broker loses dead letters, and print the commands that stop it. It changes nothing.
It reads the management API at CORONER_MANAGEMENT_URL and of each source in the config file, or a definitions export.

It exits 1 if dead letters can be lost, 0 if not, and 2 if it could not look, or not at every source.`,
		Example: "  CORONER_MANAGEMENT_URL=http://user:password@host:15672 coroner doctor\n  coroner doctor --definitions definitions.json",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("it takes no argument; give an export as: %s --definitions FILE", cmd.CommandPath())
			}
			return nil
		},
	}
	asJSON := addJSON(cmd)
	cmd.Flags().StringVar(&f.definitions, "definitions", "", "examine this `file`, an export of definitions, and connect to nothing; - is standard input")
	cmd.Flags().StringVar(&f.version, "rabbitmq-version", "", "judge the export as this `version` would run it")
	cmd.Flags().StringVar(&f.vhost, "vhost", "", "examine this vhost alone")
	cmd.Flags().BoolVar(&f.allVhosts, "all-vhosts", false, "examine every vhost that the user can see, not just the source's")
	cmd.Flags().StringVar(&f.source, "source", "", "examine this source alone")
	cmd.Flags().BoolVar(&f.graph, "graph", false, "print the paths of dead letters as a Mermaid flowchart")
	cmd.MarkFlagsMutuallyExclusive("json", "graph")
	cmd.MarkFlagsMutuallyExclusive("vhost", "all-vhosts")
	cmd.MarkFlagsMutuallyExclusive("definitions", "source")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		examine := f.examineBrokers
		if cmd.Flags().Changed("definitions") {
			examine = f.examineExport
		}
		report, unseen := examine(cmd, *env)
		if report == nil {
			return unseen
		}
		if err := f.print(cmd.OutOrStdout(), report, *asJSON); err != nil {
			return err
		}
		if report.Count(doctor.Loss) > 0 {
			return failed(errors.Join(errors.New("dead letters can be lost"), unseen))
		}
		return unseen
	}
	return cmd
}

func (f *doctorFlags) examineExport(cmd *cobra.Command, _ config.Env) (_ *doctor.Report, err error) {
	assume, in := topology.Assume{Vhost: f.vhost}, cmd.InOrStdin()
	if f.version != "" {
		if assume.Version, err = topology.ParseVersion(f.version); err != nil {
			return nil, fmt.Errorf("--rabbitmq-version %w", err)
		}
	}
	if f.definitions != "-" {
		file, err := os.Open(f.definitions)
		if err != nil {
			return nil, fmt.Errorf("the definitions cannot be read: %w", err)
		}
		defer file.Close()
		in = file
	}
	b, err := topology.ReadDefinitions(in, assume)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.definitions, err)
	}
	b.Unseen = append(b.Unseen, "Consumers, depths, alarms, rights and the database, which an export does not show.")
	return doctor.Examine(b, doctor.Setup{}), nil
}

// examineBrokers returns both a report and an error if it could look at only some.
func (f *doctorFlags) examineBrokers(cmd *cobra.Command, env config.Env) (*doctor.Report, error) {
	if f.version != "" {
		return nil, errors.New("--rabbitmq-version is for --definitions; a running broker tells its own")
	}
	patients, unmanaged, err := f.patients(env)
	if err != nil {
		return nil, err
	}
	var names, unchecked []string
	var reports []*doctor.Report
	var unseen error
	for _, name := range unmanaged {
		unseen = errors.Join(unseen, fmt.Errorf("source %s has no management URL; give it one, or examine another alone with --source", name))
		unchecked = append(unchecked, fmt.Sprintf("The source %s, which has no management URL.", name))
	}
	for _, p := range patients {
		if len(reports) == 0 { // one finding about the database is enough
			p.UnsafeSettings, err = unsafeSettings(cmd, env)
		}
		if report, err := p.Examine(cmd.Context()); err != nil {
			unseen = errors.Join(unseen, fmt.Errorf("source %s: %w", p.Source.Name, err))
			unchecked = append(unchecked, fmt.Sprintf("The source %s: %s.", p.Source.Name, err))
		} else {
			names, reports = append(names, p.Source.Name), append(reports, report)
		}
	}
	if len(reports) == 0 {
		return nil, unseen
	}
	if err != nil {
		unchecked = append(unchecked, fmt.Sprintf("Whether the database is durable: %s.", err))
	}
	report := doctor.Merge(names, reports)
	report.Unchecked = append(report.Unchecked, unchecked...)
	return report, unseen
}

// patients returns the sources that have a management URL, and the names of those that have none.
func (f *doctorFlags) patients(env config.Env) (patients []ops.Patient, unmanaged []string, err error) {
	c, err := env.Load(config.Reaching)
	own, hasEndpoint, envErr := env.Managed()
	if err := errors.Join(err, envErr); err != nil {
		return nil, nil, err
	}
	var all []ops.Patient
	// A file may use the environment's URLs for a source of its own.
	isInFile := slices.ContainsFunc(c.Sources, func(s consumer.Source) bool { return s.Management.String() == own.Management.String() })
	if env.HasSource() || len(c.Sources) == 0 || own.Management.IsSet() && !isInFile {
		all = append(all, ops.Patient{Source: own, HasEndpoint: hasEndpoint})
	}
	for _, source := range c.Sources {
		all = append(all, ops.Patient{Source: source, HasEndpoint: true})
	}
	for _, p := range all {
		if p.Rules, p.Vhost = c.Rules, f.vhost; f.vhost == "" && !f.allVhosts && p.HasEndpoint {
			p.Vhost = p.Source.Endpoint.Vhost()
		}
		switch {
		case f.source != "" && f.source != p.Source.Name:
		case p.Source.Management.IsSet():
			patients = append(patients, p)
		default:
			unmanaged = append(unmanaged, p.Source.Name)
		}
	}
	switch {
	case len(patients)+len(unmanaged) == 0:
		err = fmt.Errorf("there is no source %q; `coroner check` lists them", f.source)
	case len(patients) == 0:
		err = errors.New("there is nothing to look at; set CORONER_MANAGEMENT_URL, as http://user:password@host:15672, " +
			"give a source a management_url, or use --definitions FILE")
	}
	return patients, unmanaged, err
}

func unsafeSettings(cmd *cobra.Command, env config.Env) (names []string, err error) {
	if env.DatabaseURL == "" {
		return nil, errors.New("CORONER_DATABASE_URL is not set")
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), commandTimeout)
	defer cancel()
	err = withStore(env, func(store *archive.Store) error {
		names, err = store.UnsafeSettings(ctx)
		return err
	})
	return names, err
}

func (f *doctorFlags) print(out io.Writer, r *doctor.Report, asJSON bool) error {
	if asJSON {
		return printJSON(out, r)
	}
	w := bufio.NewWriter(out)
	if f.graph {
		fmt.Fprint(w, r.Graph.Mermaid())
	} else {
		printReport(func(parts ...string) { fmt.Fprintln(w, inert(strings.Join(parts, ""))) }, r)
	}
	return w.Flush()
}

// maxHints is how many of one check are shown, so that they do not bury what matters.
const maxHints = 3

func printReport(line func(...string), r *doctor.Report) {
	hasCommands, hints, hidden := false, map[doctor.Check]int{}, 0
	for _, f := range r.Findings {
		if f.Severity == doctor.Hint {
			if hints[f.Check]++; hints[f.Check] > maxHints {
				hidden++
				continue
			}
		}
		line(strings.TrimSpace(strings.ToUpper(string(f.Severity)) + "  " + string(f.Check) + "  " + subject(f)))
		line("  ", f.Summary)
		for _, evidence := range f.Evidence {
			line("  - ", evidence)
		}
		for _, fix := range f.Fixes {
			line("  Fix: ", fix.Summary)
			printCommands(line, "with rabbitmqctl", fix.Rabbitmqctl)
			printCommands(line, "or with the HTTP API", fix.HTTP)
			hasCommands = hasCommands || len(fix.HTTP) > 0
		}
		line()
	}
	if hidden > 0 {
		line("Not shown: ", triage.Plural(hidden, "more hint"), " like those above, which --json lists.")
	}
	for _, sentence := range r.Unchecked {
		line("Not checked: ", sentence)
	}
	if hasCommands {
		line("The curl commands log in as ", doctor.LoginVariable, " (user:password). Without a management URL they go to ", doctor.APIVariable, " (http://host:15672).")
	}
	line(fmt.Sprintf("RabbitMQ %s, %s in %s: %s of loss, %s and %s.", r.Version, triage.Plural(r.Queues, "queue"), triage.Plural(len(r.Vhosts), "vhost"),
		triage.Plural(r.Count(doctor.Loss), "finding"), triage.Plural(r.Count(doctor.Warning), "warning"), triage.Plural(r.Count(doctor.Hint), "hint")))
}

func printCommands(line func(...string), title string, commands []string) {
	if len(commands) > 0 {
		line("    ", title, ":")
	}
	for _, command := range commands {
		line("      ", command)
	}
}

func subject(f doctor.Finding) string {
	var parts []string
	for _, part := range [][2]string{{"queue", f.Queue}, {"vhost", f.Vhost}, {"source", f.Source}} {
		if part[1] != "" {
			parts = append(parts, fmt.Sprintf("%s %q", part[0], part[1]))
		}
	}
	return strings.Join(parts, ", ")
}
