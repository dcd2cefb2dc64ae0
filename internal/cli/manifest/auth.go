package manifest

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/busyhold/busyhold/internal/kube/keda"
)

// A Parameter is one value that a TriggerAuthentication gives to a trigger.
// One of Variable, Ref and Elsewhere says where it comes from.
type Parameter struct {
	Name string
	// Variable is in Container, or in the pod's first container if that is empty.
	Variable, Container string
	// Ref is in the workload's own namespace.
	Ref KeyRef
	// Elsewhere names a place that only KEDA can read, such as a vault.
	Elsewhere string
}

type authentication struct {
	Spec struct {
		SecretTargetRef          []authEntry     `json:"secretTargetRef"`
		ConfigMapTargetRef       []authEntry     `json:"configMapTargetRef"`
		Env                      []authEntry     `json:"env"`
		BoundServiceAccountToken []authEntry     `json:"boundServiceAccountToken"`
		HashiCorpVault           vault           `json:"hashiCorpVault"`
		AzureKeyVault            vault           `json:"azureKeyVault"`
		GCPSecretManager         vault           `json:"gcpSecretManager"`
		AWSSecretManager         vault           `json:"awsSecretManager"`
		OAuth2                   json.RawMessage `json:"oauth2"`
		FilePath                 string          `json:"filePath"`
	} `json:"spec"`
}

type vault struct {
	Secrets []authEntry `json:"secrets"`
}

type authEntry struct {
	Parameter     string `json:"parameter"`
	Name          string `json:"name"`
	Key           string `json:"key"`
	ContainerName string `json:"containerName"`
}

// Parameters returns what a trigger takes from its authenticationRef. Of two with one name, KEDA uses the later.
func Parameters(ctx context.Context, scope Scope, t keda.Trigger) ([]Parameter, error) {
	if t.AuthenticationRef == nil {
		return nil, nil
	}
	kind := keda.GroupVersion.WithKind(cmp.Or(t.AuthenticationRef.Kind, AuthKind.Kind))
	auth, err := Get[authentication](ctx, scope, kind, t.AuthenticationRef.Name)
	if err != nil {
		return nil, err
	}
	spec := auth.Spec
	var parameters []Parameter
	for _, e := range spec.Env {
		parameters = append(parameters, Parameter{Name: e.Parameter, Variable: e.Name, Container: e.ContainerName})
	}
	for i, e := range slices.Concat(spec.ConfigMapTargetRef, spec.SecretTargetRef) {
		p := Parameter{Name: e.Parameter, Ref: KeyRef{SecretKind, e.Name, e.Key}}
		if i < len(spec.ConfigMapTargetRef) {
			p.Ref.Kind = ConfigMapKind
		}
		if kind == ClusterAuthKind {
			p = Parameter{Name: p.Name, Elsewhere: p.Ref.String() + " in KEDA's namespace"}
		}
		parameters = append(parameters, p)
	}
	for _, e := range slices.Concat(spec.HashiCorpVault.Secrets, spec.AzureKeyVault.Secrets, spec.GCPSecretManager.Secrets, spec.AWSSecretManager.Secrets) {
		parameters = append(parameters, Parameter{Name: e.Parameter, Elsewhere: "a vault"})
	}
	for _, e := range spec.BoundServiceAccountToken {
		parameters = append(parameters, Parameter{Name: e.Parameter, Elsewhere: "a service account's token"})
	}
	if keda.Scalar(spec.OAuth2) != "" {
		parameters = append(parameters, Parameter{Name: "oauth2", Elsewhere: "an identity provider"})
	}
	if spec.FilePath != "" {
		parameters = append(parameters, Parameter{Name: "filePath", Elsewhere: "a file in KEDA's pod"})
	}
	return parameters, nil
}
