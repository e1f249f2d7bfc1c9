package main

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	licenceFile = regexp.MustCompile(`(?i)^(licen[cs]e|copying)`)
	noticeFile  = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)([-_]\w+)?(\.(md|txt|rst|apache|mit|bsd))?$`)
)

// library is a module that is linked in, or Go's own.
type library struct {
	root string
	dirs map[string]bool // those of its linked packages, and those above them
}

// notices returns the licence and notice files that must go with a build. A library without a licence is an error.
func notices(p platform) ([]byte, error) {
	libraries, err := linkedLibraries(p)
	if err != nil {
		return nil, err
	}
	text := bytes.NewBufferString("Coroner includes the following software, each under its own terms.\n" +
		"None is changed. To get the source of a module, run: go mod download MODULE@VERSION\n")
	for _, name := range slices.Sorted(maps.Keys(libraries)) {
		files, err := libraries[name].noticeFiles()
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(files, func(f file) bool { return licenceFile.MatchString(filepath.Base(f.name)) }) {
			return nil, fmt.Errorf("%s has no licence file in %s, so it cannot be shipped", name, libraries[name].root)
		}
		for _, f := range files {
			fmt.Fprintf(text, "\n======== %s: %s ========\n\n%s\n", name, f.name, bytes.TrimRight(f.content, "\r\n"))
		}
	}
	return text.Bytes(), nil
}

func linkedLibraries(p platform) (map[string]library, error) {
	packages, err := output(p.goCommand("list", "-deps", "-f",
		"{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}\t{{.Dir}}\t{{$.Dir}}{{end}}{{else}}Go\t{{.Root}}\t{{.Dir}}{{end}}", mainPackage))
	if err != nil {
		return nil, err
	}
	libraries := map[string]library{}
	for line := range strings.SplitSeq(packages, "\n") {
		parts := strings.Split(line, "\t")
		name, root, dir := parts[0], parts[1], parts[2]
		if _, known := libraries[name]; !known {
			libraries[name] = library{root, map[string]bool{}}
		}
		for ; strings.HasPrefix(dir, root); dir = filepath.Dir(dir) {
			libraries[name].dirs[dir] = true
		}
	}
	return libraries, nil
}

func (l library) noticeFiles() (files []file, err error) {
	for _, dir := range slices.Sorted(maps.Keys(l.dirs)) {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if entry.IsDir() || !noticeFile.MatchString(entry.Name()) {
				continue
			}
			path := filepath.Join(dir, entry.Name())
			content, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			files = append(files, file{name: path[len(l.root)+1:], content: content})
		}
	}
	return files, nil
}
