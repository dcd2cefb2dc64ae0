package manifest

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

	"github.com/busyhold/busyhold/internal/kube/keda"
	"github.com/busyhold/busyhold/internal/status/prose"
)

// The limits on what one run reads. Parsing takes many times a document's size
// in memory, and the API server takes no object of more than 3 MiB.
const (
	maxInput    = 64 << 20
	maxDocument = 16 << 20
	// Each ScaledObject is compared with the others of its namespace.
	maxScaledObjects = 5000
)

var appsKinds = []string{"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ControllerRevision"}

// Files are Kubernetes objects read from files.
type Files struct {
	byKind    map[schema.GroupKind][]*Object
	namespace string
	remaining int64
	seen      map[string]bool
}

// ReadFiles reads YAML or JSON from files, from folders at any depth, and
// for "-" from stdin. An object without a namespace is given namespace, or
// counts as being in every namespace if that is empty too.
func ReadFiles(paths []string, stdin io.Reader, namespace string) (*Files, error) {
	f := &Files{byKind: map[schema.GroupKind][]*Object{}, namespace: namespace, remaining: maxInput, seen: map[string]bool{}}
	for _, path := range paths {
		if err := f.readPath(path, stdin); err != nil {
			return nil, err
		}
	}
	// A failed `helm template |` prints nothing, and that must not pass for a healthy setup.
	if len(f.byKind) == 0 {
		return nil, errors.New("found no Kubernetes object in the input")
	}
	if len(f.byKind[ScaledObjectKind.GroupKind()]) > maxScaledObjects {
		return nil, fmt.Errorf("the manifests hold more than %d ScaledObjects; check them in parts", maxScaledObjects)
	}
	return f, nil
}

func (f *Files) readPath(path string, stdin io.Reader) error {
	if path == "-" {
		return f.read("stdin", stdin)
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return f.readFile(path)
	}
	return fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		hidden := name != "." && strings.HasPrefix(filepath.Base(name), ".")
		isManifest := slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", path, err)
		case entry.IsDir() && hidden:
			return fs.SkipDir
		case entry.IsDir() || hidden || !isManifest:
			return nil
		}
		return f.readFile(filepath.Join(path, name))
	})
}

func (f *Files) readFile(name string) error {
	name = filepath.Clean(name)
	if f.seen[name] {
		return nil
	}
	f.seen[name] = true
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return f.read(name, file)
}

func (f *Files) read(name string, r io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(r, f.remaining+1))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if f.remaining -= int64(len(data)); f.remaining < 0 {
		return fmt.Errorf("%s: the manifests are larger than %d MiB in all; check them in parts", name, maxInput>>20)
	}
	docs, err := documents(data)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	for _, doc := range docs {
		if err := f.add(Object{file: name, line: doc.line, JSON: doc.json, text: doc.text}, schema.GroupVersionKind{}); err != nil {
			return fmt.Errorf("%s:%d: %w", name, doc.line, err)
		}
	}
	return nil
}

// add takes an object, a List or an array, and passes over any other YAML,
// such as a values file. The items of a DeploymentList leave their kind implied.
func (f *Files) add(o Object, implied schema.GroupVersionKind) error {
	var head struct {
		APIVersion, Kind json.RawMessage
		Metadata         struct{ Name, Namespace json.RawMessage }
		Items            []json.RawMessage
	}
	var err error
	isArray := bytes.HasPrefix(o.JSON, []byte("["))
	if isArray {
		err = json.Unmarshal(o.JSON, &head.Items)
	} else {
		err = json.Unmarshal(o.JSON, &head)
	}
	kind := schema.FromAPIVersionAndKind(keda.Scalar(head.APIVersion), keda.Scalar(head.Kind))
	if kind.Kind == "" && implied.Kind != "" {
		kind = implied
	}
	itemKind, isList := strings.CutSuffix(kind.Kind, "List")
	hasKEDAGroup, hasKEDAKind := kind.Group == keda.GroupVersion.Group, slices.Contains(kedaKinds, kind.Kind)
	switch {
	case isList || isArray:
		outer := o.items
		for i, item := range head.Items {
			o.JSON, o.items = item, append(slices.Clip(outer), i)
			if err := f.add(o, kind.GroupVersion().WithKind(itemKind)); err != nil {
				return err
			}
		}
	case hasKEDAGroup && kind.Kind == "KedaController": // installs KEDA on OpenShift
	case hasKEDAGroup && !hasKEDAKind:
		return fmt.Errorf("kind is %q, and KEDA has only %s", kind.Kind, prose.And(kedaKinds))
	case hasKEDAKind && !hasKEDAGroup:
		return fmt.Errorf("this %s needs apiVersion: %s", kind.Kind, keda.GroupVersion)
	case kind.Group == DeploymentKind.Group && !slices.Contains(appsKinds, kind.Kind):
		return fmt.Errorf("kind is %q, and %s has only %s", kind.Kind, kind.GroupVersion(), prose.And(appsKinds))
	case kind.Kind == "" || kind.Version == "": // not a Kubernetes object
	case err != nil && hasKEDAGroup:
		return errors.New("metadata must be a mapping")
	default:
		o.Kind, o.version, o.Name = kind.GroupKind(), kind.Version, keda.Scalar(head.Metadata.Name)
		o.Namespace = cmp.Or(keda.Scalar(head.Metadata.Namespace), f.namespace)
		f.byKind[o.Kind] = append(f.byKind[o.Kind], &o)
	}
	return nil
}

// List implements [Store]. An object without a namespace is in all of them.
func (f *Files) List(_ context.Context, kind schema.GroupVersionKind, from *Object) ([]*Object, error) {
	var found []*Object
	for _, o := range f.byKind[kind.GroupKind()] {
		anyNamespace := o.Namespace == "" || from.Namespace == "" || kind == ClusterAuthKind
		if anyNamespace || o.Namespace == from.Namespace {
			found = append(found, o)
		}
	}
	return found, nil
}

// Get implements [Store]. Of several objects with one name it takes the nearest,
// since a repository often has a folder or a file for each environment.
func (f *Files) Get(ctx context.Context, kind schema.GroupVersionKind, name string, from *Object) (*Object, error) {
	candidates, _ := f.List(ctx, kind, from)
	var best *Object
	bestScore := 0
	for _, o := range candidates {
		if o.Name != name {
			continue
		}
		score := 0
		switch {
		case o.file == from.file:
			score = 2
		case filepath.Dir(o.file) == filepath.Dir(from.file):
			score = 1
		}
		if o.Namespace == from.Namespace {
			score += 3 // outweighs any nearness of files
		}
		// Of equals the last wins, as it does with kubectl apply.
		if score >= bestScore {
			best, bestScore = o, score
		}
	}
	if best == nil {
		return nil, fmt.Errorf("%s %s %w", kind.Kind, name, ErrNotInFiles)
	}
	return best, nil
}
