package trigger

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/busyhold/busyhold/internal/prose"
)

var update = flag.Bool("update", false, "rewrite docs/trigger.md")

const referencePath = "../../docs/trigger.md"

func TestReferenceIsCurrent(t *testing.T) {
	want := reference()
	if *update {
		if err := os.WriteFile(referencePath, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(referencePath)
	if err != nil {
		t.Fatal(err)
	}
	if string(got) != want {
		t.Error("docs/trigger.md is stale; run go generate ./internal/trigger")
	}
}

func TestReferenceExampleParses(t *testing.T) {
	metadata := map[string]string{}
	for line := range strings.Lines(referenceExample) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		metadata[name] = strings.Trim(value, `"`)
	}
	metadata["urlFromEnv"] = "redis://redis" // as KEDA would
	if _, err := Parse(metadata); err != nil {
		t.Error(err)
	}
}

const referenceExample = `      scalerAddress: busyhold.keda:9090
      source: sidekiq
      urlFromEnv: REDIS_URL
      queues: critical, default
      jobsPerPod: "10"`

const referenceHead = `<!-- Generated from internal/trigger by go generate. Do not edit. -->

# Trigger reference

'''yaml
triggers:
  - type: external-push
    metadata:
%s
'''

'external-push' wakes a sleeping workload at once. 'external' wakes it at KEDA’s polling interval, and is the one that a
ScaledJob can use. Leave 'metricType' at 'AverageValue'.

- Values are strings, so quote numbers, 'true' and 'false'. An empty value counts as not set.
- A time is '90', '90s' or '1m30s', and '0' or 'off' turns it off.
- A key marked † also has a 'FromEnv' form, which names a variable in the worker’s container. KEDA reads the variable,
  and **drops the key without a word if it is unset or empty**.
- An unknown key or a bad value gives 'InvalidArgument', which KEDA logs and shows as an event on the ScaledObject.
  The message names the key, and never repeats the value.
`

func reference() string {
	var page strings.Builder
	fmt.Fprintf(&page, strings.NewReplacer("'", "`", "’", "'").Replace(referenceHead), referenceExample)
	var refused []key
	for _, s := range sections {
		fmt.Fprintf(&page, "\n## %s\n\n%s\n\n| Key | Source | Meaning | Default |\n|---|---|---|---|\n", s.title, s.intro)
		for _, k := range s.keys {
			if k.refused() {
				refused = append(refused, k)
				continue
			}
			page.WriteString(referenceRow(k))
		}
	}

	page.WriteString("\n## Keys that are refused\n\n| Key | What to do |\n|---|---|\n")
	for _, k := range refused {
		fmt.Fprintf(&page, "| `%s` | %s |\n", k.name, sentence(k.refusal))
	}

	page.WriteString("\n## Limits\n\n| What | Limit |\n|---|---|\n")
	fmt.Fprintf(&page, "| The metadata of one trigger | %d keys and %d KiB |\n", MaxKeys, MaxMetadataBytes>>10)
	fmt.Fprintf(&page, "| One value, other than PEM or `queues` | %d KiB |\n", MaxTextBytes>>10)
	fmt.Fprintf(&page, "| Names in `queues` | %d |\n", MaxQueues)
	fmt.Fprintf(&page, "| The name of a queue, vhost, prefix or master | %d bytes |\n", MaxNameBytes)
	fmt.Fprintf(&page, "| Sentinels | %d |\n", MaxHosts)
	fmt.Fprintf(&page, "| A pattern | %d bytes, about %d with its repeats written out, and %d MiB once compiled |\n", MaxPatternBytes, MaxPatternSteps, MaxCompiledBytes>>20)
	fmt.Fprintf(&page, "| `jobsPerPod` | %g to %.0f |\n", MinJobsPerPod, MaxJobs)
	fmt.Fprintf(&page, "| `activationJobs` | 0 to %.0f |\n", MaxJobs)
	fmt.Fprintf(&page, "| `protectAfter`, `protectUntil` | %.0fh |\n", MaxJobAge.Hours())
	fmt.Fprintf(&page, "| `lookahead`, `smoothing`, `clearWithin` | %.0fh |\n", MaxWindow.Hours())
	fmt.Fprintf(&page, "| `timeout` | %s to %.0fm |\n", MinTimeout, MaxTimeout.Minutes())
	return page.String()
}

func referenceRow(k key) string {
	name := "`" + k.name + "`"
	if k.connection {
		name += " †"
	}
	var meaning []string
	if k.sameAs != "" {
		meaning = append(meaning, "The same as `"+k.sameAs+"`.")
	}
	if k.choices != nil {
		quoted := make([]string, len(k.choices))
		for i, choice := range k.choices {
			quoted[i] = "`" + choice + "`"
		}
		if len(quoted) == 1 {
			meaning = append(meaning, "Only "+quoted[0]+".", sentence(k.refusal))
		} else {
			meaning = append(meaning, prose.Or(quoted)+".")
		}
	}
	if k.doc != "" {
		meaning = append(meaning, k.doc)
	}
	preset := ""
	if k.preset != "" {
		preset = "`" + k.preset + "`"
	}
	source := map[SystemName]string{"": "both", Sidekiq: "Sidekiq", RabbitMQ: "RabbitMQ"}[k.only]
	return fmt.Sprintf("| %s | %s | %s | %s |\n", name, source, strings.Join(meaning, " "), preset)
}

func sentence(clause string) string { return strings.ToUpper(clause[:1]) + clause[1:] + "." }
