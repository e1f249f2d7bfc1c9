package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"

	"coroner/archive"
	"coroner/internal/config"
	"coroner/internal/ops"
	"coroner/triage"
)

// edits is what the flags of edit ask for.
type edits struct {
	bodyFile, headersFile string
	set, remove           []string
	headersInEditor       bool

	check func() error // of the draft as it stands
}

func newEdit(env *config.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "edit ID",
		Short: "Change a letter's body or headers, and send the copy back",
		Long: `Change an open letter's body or headers, see the difference, and send the copy back. The letter
stays as it was. With no flag that changes anything, the body opens in $VISUAL or $EDITOR.`,
		Example: "  coroner edit 4711\n  coroner edit 4711 --file fixed.json --header tenant=eu",
		Args:    oneID,
	}
	s, e := addSending(cmd, env), &edits{}
	cmd.Flags().StringVarP(&e.bodyFile, "file", "f", "", "take the body from this `file`, or with - from standard input")
	cmd.Flags().BoolVar(&e.headersInEditor, "headers", false, "open the headers in the editor, as JSON")
	cmd.Flags().StringVar(&e.headersFile, "headers-file", "", "take all the headers from this JSON `file`")
	cmd.Flags().StringArrayVar(&e.set, "header", nil, "set a header, as `name=value`")
	cmd.Flags().StringArrayVar(&e.remove, "remove-header", nil, "remove the header with this `name`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		settings, err := env.Load(config.Routing)
		if err != nil {
			return err
		}
		return withSchema(cmd, *env, func(ctx context.Context, store *archive.Store) error {
			d, err := findLetter(ctx, store, idOf(args))
			if err != nil {
				return err
			}
			if d.State != triage.Open {
				return fmt.Errorf("letter %d is %s; first run: coroner reopen --id %[1]d", d.ID, d.State)
			}
			selector := ops.OneLetter(d.ID, nil)
			original, err := ops.OpenDraft(ctx, store, d, selector, s.options, settings.Rules)
			if err != nil {
				return err
			}
			draft := original
			endpoints, _ := env.Reach() // without them, the broker's default limit holds
			e.check = func() error { return ops.CheckEdit(ctx, &draft, settings.Rules, endpoints, d.Source) }
			if err := e.apply(cmd, &draft); err != nil {
				return usage{err}
			}
			if err := e.check(); err != nil {
				return usage{err}
			}
			if err := printDifference(cmd.OutOrStdout(), &original, &draft); err != nil {
				return err
			}
			return s.run(ctx, store, selector, new(draft.Message()))
		})
	}
	return cmd
}

func (e *edits) apply(cmd *cobra.Command, draft *triage.Draft) error {
	if err := e.applyToHeaders(cmd, draft); err != nil {
		return err
	}
	switch {
	case e.bodyFile != "":
		body, err := readInput(cmd, e.bodyFile)
		if err != nil {
			return err
		}
		return draft.ReplaceBody(body)
	case e.headersInEditor || e.headersFile != "" || len(e.set)+len(e.remove) > 0:
		return nil
	case !draft.HasText():
		return errors.New("the body is not text; save it with `coroner show --raw`, change it, and give it with --file")
	}
	return inEditor(cmd, "body", "--file", draft.Body, func(body []byte) error {
		if !bytes.HasSuffix(draft.Body, []byte("\n")) { // most editors end a file with a newline
			body = bytes.TrimSuffix(bytes.TrimSuffix(body, []byte("\n")), []byte("\r"))
		}
		return cmp.Or(draft.ReplaceBody(body), e.check())
	})
}

func (e *edits) applyToHeaders(cmd *cobra.Command, draft *triage.Draft) error {
	if e.headersFile != "" {
		document, err := readInput(cmd, e.headersFile)
		if err != nil {
			return err
		}
		if err := draft.ReplaceHeaders(document); err != nil {
			return fmt.Errorf("%s: %w", e.headersFile, err)
		}
	}
	for _, name := range e.remove {
		if !draft.RemoveHeader(name) {
			return fmt.Errorf("the message has no header %q", name)
		}
	}
	for _, pair := range e.set {
		name, value, hasValue := strings.Cut(pair, "=")
		if !hasValue {
			return errors.New("--header has no =; write it as --header tenant=eu")
		}
		if err := draft.SetHeader(name, value); err != nil {
			return err
		}
	}
	if !e.headersInEditor {
		return nil
	}
	return inEditor(cmd, "headers", "--headers-file", draft.Headers(), func(document []byte) error {
		return cmp.Or(draft.ReplaceHeaders(document), e.check())
	})
}

// maxInputBytes is the most that RabbitMQ can be set to accept.
const maxInputBytes = 512 << 20

func readInput(cmd *cobra.Command, path string) ([]byte, error) {
	input := cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		input = file
	}
	data, err := io.ReadAll(io.LimitReader(input, maxInputBytes+1))
	if err == nil && len(data) > maxInputBytes {
		err = fmt.Errorf("%s is over %d MiB, which no broker takes", path, maxInputBytes>>20)
	}
	return data, err
}

// inEditor calls use with what the operator makes of text, in a file that only
// they can read. If use refuses it, the file is kept, to be given with flag.
func inEditor(cmd *cobra.Command, name, flag string, text []byte, use func([]byte) error) error {
	if name = "coroner-" + name + "-*"; json.Valid(text) {
		name += ".json"
	}
	file, err := os.CreateTemp("", name)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	if err = errors.Join(err, file.Close()); err == nil {
		text, err = runEditor(cmd, file.Name())
	}
	if err == nil {
		if err := use(text); err != nil {
			return fmt.Errorf("%w; your text is kept: mend it, and give %s %s", err, flag, triage.ShellWord(file.Name()))
		}
	}
	return errors.Join(err, os.Remove(file.Name()))
}

func runEditor(cmd *cobra.Command, path string) ([]byte, error) {
	// The variable may hold arguments, as in "code --wait".
	editor := exec.Command("/bin/sh", "-c", cmp.Or(os.Getenv("VISUAL"), os.Getenv("EDITOR"), "vi")+` "$1"`, "editor", path)
	editor.Stdin, editor.Stdout, editor.Stderr = os.Stdin, cmd.OutOrStdout(), cmd.ErrOrStderr()
	if err := editor.Run(); err != nil {
		return nil, fmt.Errorf("the editor failed, so nothing was sent: %w; set EDITOR, or give --file", err)
	}
	return os.ReadFile(path)
}

// printDifference fails if there is none.
func printDifference(out io.Writer, before, after *triage.Draft) error {
	difference := after.Difference(before)
	if difference == "" {
		return errors.New("nothing was changed; `coroner replay --id` sends a letter as it is")
	}
	_, err := fmt.Fprintln(out, inertLines(triage.Clip(difference, previewBytes)))
	return err
}
