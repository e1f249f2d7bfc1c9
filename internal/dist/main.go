// Dist builds the release archives. The same commit, version and Go release give the same bytes.
package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const mainPackage = "./cmd/coroner"

func main() {
	version := flag.String("version", "", "the version to stamp in")
	out := flag.String("out", "dist", "the directory for the archives and SHA256SUMS")
	onlyNotices := flag.Bool("notices", false, "only print the notices of the libraries in a build for each platform")
	flag.Parse()
	var err error
	if *onlyNotices {
		err = printNotices(flag.Args())
	} else {
		err = release(*version, *out, flag.Args())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func printNotices(platforms []string) error {
	for _, name := range platforms {
		text, err := notices(platform(name))
		if err != nil {
			return err
		}
		if _, err := os.Stdout.Write(text); err != nil {
			return err
		}
	}
	return nil
}

var versionPattern = regexp.MustCompile(`^[0-9][0-9A-Za-z.+-]*$`)

func release(version, out string, platforms []string) error {
	if !versionPattern.MatchString(version) {
		return fmt.Errorf("%q is not a version; write it as VERSION=1.2.3", version)
	}
	if len(platforms) == 0 {
		return errors.New("no platform is named; write them as PLATFORMS='linux/amd64 darwin/arm64'")
	}
	manual, committed, err := trackedFiles()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums bytes.Buffer
	for _, name := range platforms {
		p := platform(name)
		program, err := p.build(version)
		if err != nil {
			return err
		}
		text, err := notices(p)
		if err != nil {
			return err
		}
		folder := fmt.Sprintf("coroner_%s_%s", version, strings.ReplaceAll(name, "/", "_"))
		packed, err := pack(folder, committed, append([]file{{"coroner", 0o755, program}, {"THIRD-PARTY-NOTICES", 0o644, text}}, manual...))
		if err != nil {
			return err
		}
		path := filepath.Join(out, folder+".tar.gz")
		if err := os.WriteFile(path, packed, 0o644); err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(packed), filepath.Base(path))
		fmt.Println(path)
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums.Bytes(), 0o644)
}

// trackedFiles returns what goes beside the program, and the time of the commit.
// It asks git, so that a secret left in deploy/ is not shipped.
func trackedFiles() (files []file, committed time.Time, err error) {
	names, err := output(exec.Command("git", "ls-files", "-z", "LICENSE", "README.md", "CHANGELOG.md", "docs", "deploy", ":!*_test.*"))
	if err != nil {
		return nil, committed, fmt.Errorf("a release is built from a git clone: %w", err)
	}
	for name := range strings.SplitSeq(strings.TrimSuffix(names, "\x00"), "\x00") {
		content, err := os.ReadFile(name)
		if err != nil {
			return nil, committed, err
		}
		files = append(files, file{name, 0o644, content})
	}
	stamp, err := output(exec.Command("git", "log", "-1", "--no-show-signature", "--format=%ct"))
	if err != nil {
		return nil, committed, err
	}
	seconds, err := strconv.ParseInt(stamp, 10, 64)
	return files, time.Unix(seconds, 0), err
}

// platform is as in linux/amd64.
type platform string

// goCommand overrides each setting of the builder's that would change the program.
// An empty value would not do, as it leaves one from `go env -w` in force.
func (p platform) goCommand(args ...string) *exec.Cmd {
	system, arch, _ := strings.Cut(string(p), "/")
	cmd := exec.Command("go", args...)
	cmd.Env = append(os.Environ(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0", "GOAMD64=v1", "GOARM64=v8.0",
		"GOFLAGS=-trimpath -buildvcs=false", "GOWORK=off")
	return cmd
}

func (p platform) build(version string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "coroner-dist-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "coroner")
	if _, err := output(p.goCommand("build", "-ldflags", "-s -w -X main.version="+version, "-o", path, mainPackage)); err != nil {
		return nil, fmt.Errorf("%s: %w", p, err)
	}
	return os.ReadFile(path)
}

func output(cmd *exec.Cmd) (string, error) {
	cmd.Stderr = os.Stderr
	text, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w", cmd.Args[0], cmd.Args[1], err)
	}
	return strings.TrimSpace(string(text)), nil
}
