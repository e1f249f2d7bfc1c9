package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	fileSuffix = "_FILE"
	// maxSecretBytes has room for a list of queues.
	maxSecretBytes = 2 << 20
)

// valueOrFile returns the value of a variable, or else what is in the file that NAME_FILE names.
func valueOrFile(name, value string) (string, error) {
	path := unwrap(os.Getenv(name + fileSuffix))
	if path == "" {
		return value, nil
	}
	if value != "" {
		return "", fmt.Errorf("%s and %[1]s_FILE are both set; unset one", name)
	}
	file, err := os.Open(path)
	var text []byte
	if err == nil {
		defer file.Close()
		text, err = io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxSecretBytes+1))
	}
	switch value = unwrap(string(text)); {
	case err != nil: // its text has the path, which may be the secret itself by mistake
		return "", fmt.Errorf("%s_FILE cannot be read: %w; set it to the path of a file that holds the value", name, withoutPath(err))
	case len(text) > maxSecretBytes:
		return "", fmt.Errorf("%s_FILE names a file of over %d MiB; check that it holds only the value", name, maxSecretBytes>>20)
	case strings.ContainsAny(value, "\x00\uFFFD"): // which also finds invalid bytes
		return "", fmt.Errorf("%s_FILE names a file that is not UTF-8 text; save it as that", name)
	case value == "":
		return "", fmt.Errorf("%s_FILE names an empty file; put the value in it", name)
	}
	return value, nil
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
