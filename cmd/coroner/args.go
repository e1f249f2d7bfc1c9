package main

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"os/user"
	"strconv"

	"github.com/spf13/cobra"

	"coroner/triage"
)

// oneName accepts one argument.
func oneName(what, example string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("name one %s, as in: %s %s", what, cmd.CommandPath(), example)
		}
		return nil
	}
}

// oneID accepts one argument that idOf can read.
func oneID(cmd *cobra.Command, args []string) error {
	if len(args) != 1 || idOf(args) <= 0 {
		return fmt.Errorf("give one id, as in: %s 12", cmd.CommandPath())
	}
	return nil
}

func idOf(args []string) int64 {
	id, err := strconv.ParseInt(args[0], 10, 64)
	if err != nil {
		return 0
	}
	return id
}

func addJSON(cmd *cobra.Command) *bool { return cmd.Flags().Bool("json", false, "print JSON") }

// addLimit gives a command --limit, and returns a function that reads it.
func addLimit(cmd *cobra.Command, usual uint32) func() int {
	limit := cmd.Flags().Uint32("limit", usual, "take at most this `many`; 0 is all")
	return func() int { return int(min(*limit, math.MaxInt32)) }
}

// explainFlag words an error that completes a sentence about a flag's value.
func explainFlag(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("it %w", err)
}

// addAct gives a command --note.
func addAct(cmd *cobra.Command) *triage.Act {
	act := &triage.Act{Who: operator()}
	cmd.Flags().StringVar(&act.Note, "note", "", "why, for the audit log")
	return act
}

// operator names the person at the terminal, as well as that can be known.
func operator() string {
	name := cmp.Or(os.Getenv("SUDO_USER"), os.Getenv("USER"))
	if current, err := user.Current(); name == "" && err == nil {
		name = current.Username
	}
	host, _ := os.Hostname() // it is only a label
	return cmp.Or(name, "unknown") + "@" + host
}
