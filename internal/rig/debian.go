package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// aptConfig keeps apt's lists and cache in one directory and turns off the hooks
// that refresh the system's, so that it needs no root and changes nothing else.
const aptConfig = `Dir::State::Lists "%[1]s/lists";
Dir::Cache "%[1]s/cache";
Dir::Log "%[1]s/log";
Debug::NoLocking "true";
APT::Install-Recommends "false";
Acquire::Languages "none";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
`

// newPackage matches a simulated install, but not an upgrade, which has the old
// version in brackets after the name.
var newPackage = regexp.MustCompile(`(?m)^Inst (\S+) \(`)

// fromDebian unpacks the server's packages into the cache. No maintainer script
// runs, so no service is registered or started.
func (s software) fromDebian(ctx context.Context) (programs, error) {
	for _, tool := range []string{"apt-get", "dpkg"} {
		if _, err := exec.LookPath(tool); err != nil {
			return programs{}, err
		}
	}
	root, err := cached(ctx, "debian-"+s.packageName, s.unpackDebian)
	if err != nil {
		return programs{}, err
	}
	found, err := s.inDebian(root)
	libraries := slices.Concat(glob(root, "usr/lib/*-linux-*"), glob(root, "lib/*-linux-*"))
	if len(libraries) > 0 {
		found.env = append(found.env, "LD_LIBRARY_PATH="+strings.Join(libraries, ":"))
	}
	return found, err
}

func (s software) unpackDebian(ctx context.Context, root, scratch string) error {
	apt, err := newPrivateApt(ctx, scratch)
	if err != nil {
		return err
	}
	// The server's parts find each other by relative paths, so take them all,
	// even those that are installed. Of libraries, take only the missing.
	parts, err := apt.wouldInstall(ctx, s.debianParts, "-o", "Dir::State::status="+os.DevNull, s.packageName)
	if err != nil {
		return err
	}
	libraries, err := apt.wouldInstall(ctx, []string{"lib"}, s.packageName)
	if err != nil {
		return err
	}
	if err := run(ctx, "apt-get download", apt.command(slices.Concat([]string{"download"}, parts, libraries)...)); err != nil {
		return err
	}
	for _, deb := range glob(scratch, "*.deb") {
		if err := run(ctx, "dpkg", installer(scratch, "dpkg", "-x", deb, root)); err != nil {
			return err
		}
	}
	if s.afterUnpack != nil {
		return s.afterUnpack(root)
	}
	return nil
}

// privateApt runs apt-get with the system's sources and its own state in dir.
type privateApt struct {
	dir string
}

func newPrivateApt(ctx context.Context, dir string) (privateApt, error) {
	apt := privateApt{dir: dir}
	for _, sub := range []string{"lists/partial", "cache/archives/partial"} {
		if err := os.MkdirAll(filepath.Join(dir, sub), 0o755); err != nil {
			return apt, err
		}
	}
	if err := os.WriteFile(filepath.Join(dir, "apt.conf"), fmt.Appendf(nil, aptConfig, dir), 0o644); err != nil {
		return apt, err
	}
	return apt, run(ctx, "apt-get update", apt.command("update"))
}

func (a privateApt) command(args ...string) *exec.Cmd {
	cmd := installer(a.dir, "apt-get", append([]string{"-q", "-c", filepath.Join(a.dir, "apt.conf")}, args...)...)
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	return cmd
}

// wouldInstall lists the packages that "apt-get install args" would add and
// whose names start with one of prefixes.
func (a privateApt) wouldInstall(ctx context.Context, prefixes []string, args ...string) ([]string, error) {
	var plan strings.Builder
	cmd := a.command(append([]string{"install", "--simulate"}, args...)...)
	cmd.Stdout = &plan
	if err := run(ctx, "apt-get install --simulate", cmd); err != nil {
		return nil, err
	}
	var names []string
	for _, match := range newPackage.FindAllStringSubmatch(plan.String(), -1) {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(match[1], prefix) }) {
			names = append(names, match[1])
		}
	}
	return names, nil
}
