package main

import (
	"bufio"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// consent is --yes and --dry-run.
type consent struct{ yes, dryRun bool }

func addConsent(cmd *cobra.Command) *consent {
	c := &consent{}
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "show what would be done, and do nothing")
	return c
}

// ask returns nil if the operator agrees.
func (c *consent) ask(cmd *cobra.Command, question string) error {
	if c.yes {
		return nil
	}
	fmt.Fprint(cmd.ErrOrStderr(), inert(question), " [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answers <- line
	}()
	var answer string
	select {
	case answer = <-answers:
	case <-cmd.Context().Done():
		answer = "no"
	}
	switch strings.ToLower(strings.TrimSpace(answer)) {
	case "y", "yes":
		return nil
	case "":
		if answer == "" {
			fmt.Fprintln(cmd.ErrOrStderr())
			return usage{errors.New("nothing was done, as nobody answered; a script can give --yes")}
		}
	}
	return errors.New("nothing was done")
}
