package doctor

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/busyhold/busyhold/internal/keda"
	"github.com/busyhold/busyhold/internal/prose"
)

// The limits on what one run reads. Parsing takes many times a document's size
// in memory, and the API server takes no object of more than 3 MiB.
const (
	maxInput    = 64 << 20
	maxDocument = 16 << 20
	// Each ScaledObject is compared with the others of its namespace.
	maxScaledObjects = 5000
)

// Manifests are Kubernetes objects read from files.
type Manifests struct {
	byKind    map[schema.GroupKind][]*object
	namespace string
	remaining int64
	seen      map[string]bool
}

// ReadManifests reads YAML or JSON from files, from folders at any depth, and
// for "-" from stdin. An object without a namespace is given namespace, and
// if that is empty too it goes with objects of any.
func ReadManifests(paths []string, stdin io.Reader, namespace string) (*Manifests, error) {
	m := &Manifests{byKind: map[schema.GroupKind][]*object{}, namespace: namespace, remaining: maxInput, seen: map[string]bool{}}
	for _, path := range paths {
		if err := m.readPath(path, stdin); err != nil {
			return nil, err
		}
	}
	// A failed `helm template |` must not pass as a clean bill of health.
	if len(m.byKind) == 0 {
		return nil, errors.New("found no Kubernetes object in the input")
	}
	if len(m.byKind[scaledObjectKind.GroupKind()]) > maxScaledObjects {
		return nil, fmt.Errorf("the manifests hold more than %d ScaledObjects; check them in parts", maxScaledObjects)
	}
	return m, nil
}

func (m *Manifests) readPath(path string, stdin io.Reader) error {
	if path == "-" {
		return m.read("stdin", stdin)
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return m.readFile(path)
	}
	return fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		hidden := name != "." && strings.HasPrefix(filepath.Base(name), ".")
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", path, err)
		case entry.IsDir() && hidden:
			return fs.SkipDir
		case entry.IsDir() || hidden || !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
			return nil
		}
		return m.readFile(filepath.Join(path, name))
	})
}

func (m *Manifests) readFile(name string) error {
	name = filepath.Clean(name)
	if m.seen[name] {
		return nil
	}
	m.seen[name] = true
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return m.read(name, file)
}

func (m *Manifests) read(name string, r io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(r, m.remaining+1))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if m.remaining -= int64(len(data)); m.remaining < 0 {
		return fmt.Errorf("%s: the manifests are larger than %d MiB in all; check them in parts", name, maxInput>>20)
	}
	docs, err := documents(data)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	for _, doc := range docs {
		if err := m.add(object{file: name, line: doc.line, json: doc.json}, schema.GroupVersionKind{}); err != nil {
			return fmt.Errorf("%s:%d: %w", name, doc.line, err)
		}
	}
	return nil
}

// add takes an object, a List or an array, and passes over any other YAML,
// such as a values file. The items of a DeploymentList leave their kind implied.
func (m *Manifests) add(o object, implied schema.GroupVersionKind) error {
	var head struct {
		APIVersion, Kind json.RawMessage
		Metadata         struct{ Name, Namespace json.RawMessage }
		Items            []json.RawMessage
	}
	var err error
	if bytes.HasPrefix(o.json, []byte("[")) {
		err = json.Unmarshal(o.json, &head.Items)
	} else {
		err = json.Unmarshal(o.json, &head)
	}
	kind := schema.FromAPIVersionAndKind(keda.Scalar(head.APIVersion), keda.Scalar(head.Kind))
	if kind.Kind == "" {
		kind = implied
	}
	itemKind, isList := strings.CutSuffix(kind.Kind, "List")
	switch {
	case isList || o.json[0] == '[':
		for _, item := range head.Items {
			o.json = item
			if err := m.add(o, kind.GroupVersion().WithKind(itemKind)); err != nil {
				return err
			}
		}
	case kind.Group == keda.GroupVersion.Group && !slices.Contains(kedaKinds, kind.Kind):
		return fmt.Errorf("kind is %q, and KEDA has only %s", kind.Kind, prose.And(kedaKinds))
	case kind.Group != keda.GroupVersion.Group && slices.Contains(kedaKinds, kind.Kind):
		return fmt.Errorf("this %s needs apiVersion: %s", kind.Kind, keda.GroupVersion)
	case kind.Kind == "" || kind.Version == "":
	case err != nil && kind.Group == keda.GroupVersion.Group:
		return errors.New("metadata must be a mapping")
	default:
		o.kind, o.name = kind.GroupKind(), keda.Scalar(head.Metadata.Name)
		o.namespace = cmp.Or(keda.Scalar(head.Metadata.Namespace), m.namespace)
		m.byKind[o.kind] = append(m.byKind[o.kind], &o)
	}
	return nil
}

func (m *Manifests) list(_ context.Context, kind schema.GroupVersionKind, near *object) ([]*object, error) {
	var found []*object
	for _, o := range m.byKind[kind.GroupKind()] {
		if o.namespace == near.namespace || o.namespace == "" || near.namespace == "" || kind == clusterAuthKind {
			found = append(found, o)
		}
	}
	return found, nil
}

// get prefers the nearest namesake, since a repository often has a folder or
// file for each environment with the same names in it.
func (m *Manifests) get(ctx context.Context, kind schema.GroupVersionKind, name string, near *object) (*object, error) {
	candidates, _ := m.list(ctx, kind, near)
	var best *object
	bestScore := 0
	for _, o := range candidates {
		if o.name != name {
			continue
		}
		score := 0
		for _, shared := range []bool{o.namespace == near.namespace, filepath.Dir(o.file) == filepath.Dir(near.file), o.file == near.file} {
			if score *= 2; shared {
				score++
			}
		}
		// Of equals the last wins, as it does with kubectl apply.
		if score >= bestScore {
			best, bestScore = o, score
		}
	}
	if best == nil {
		return nil, fmt.Errorf("%s %s %w", kind.Kind, name, errNotGiven)
	}
	return best, nil
}
