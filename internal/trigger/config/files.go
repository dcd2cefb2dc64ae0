package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// maxFileBytes is the most that a ConfigMap or a Secret can hold.
const maxFileBytes = 1 << 20

// files remembers what was read from each path, to tell when any has changed.
type files map[string]reading

type reading struct{ text, failure string }

// read returns the file's content. Its errors leave out the path, which may be
// a secret that was put under a File key.
func (f files) read(path string) (string, error) {
	r, ok := f[path]
	if !ok {
		r = readFile(path)
		f[path] = r
	}
	if r.failure != "" {
		return "", errors.New(r.failure)
	}
	return r.text, nil
}

func (f files) changed() bool {
	for path, before := range f {
		if readFile(path) != before {
			return true
		}
	}
	return false
}

func readFile(path string) reading {
	file, err := os.Open(path)
	if err != nil {
		return failed(err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return failed(err)
	}
	if len(text) > maxFileBytes {
		return reading{failure: fmt.Sprintf("the file is larger than %d MiB", maxFileBytes>>20)}
	}
	return reading{text: string(text)}
}

func failed(err error) reading {
	if withPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = withPath.Err
	}
	return reading{failure: "cannot read the file: " + err.Error()}
}
