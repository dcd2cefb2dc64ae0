package trigger

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/busyhold/busyhold/internal/status/prose"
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

var sections = []struct{ title, intro string }{
	BrokerKeys:  {"Broker", "A trigger gives `source`, and either `url` or `connection`. [Connections](connections.md) has the forms of URL, TLS and the config file."},
	QueueKeys:   {"Queues", "A trigger needs `queues` or `queuePattern`, unless its [job system](#job-systems) has a default queue."},
	ScalingKeys: {"Scaling", "[Choosing the settings](settings.md) explains these."},
	KEDAKeys:    {"Keys of KEDA's own triggers", "The keys of KEDA's `redis`, `redis-sentinel` and `rabbitmq` triggers work too, so [moving over](moving-over.md#by-hand) means changing `type` and adding `scalerAddress` and `source`."},
	LinkKeys:    {"KEDA's link to busyhold", "KEDA reads these itself, and busyhold ignores them. None of them applies to the broker."},
}

// reference is the text of docs/trigger.md.
func reference() string {
	var page strings.Builder
	fmt.Fprintf(&page, strings.NewReplacer("'", "`", "’", "'").Replace(referenceHead), referenceExample)
	page.WriteString("\n## Job systems\n\n| `source` | `url` starts with | Default queue | Default `jobsPerPod` |\n|---|---|---|---|\n")
	for _, s := range systems {
		schemes := regexp.MustCompile(`\w+://`).ReplaceAllString(listSchemes(s.Transports), "`$0`")
		fmt.Fprintf(&page, "| `%s` | %s | %s | %g |\n", s.Name, schemes, code(s.DefaultQueue), s.JobsPerPod)
	}

	var refused []Key
	for section, s := range sections {
		fmt.Fprintf(&page, "\n## %s\n\n%s\n\n| Key | Source | Meaning | Default |\n|---|---|---|---|\n", s.title, s.intro)
		for _, k := range keys {
			switch {
			case k.Section != Section(section):
			case k.Refused():
				refused = append(refused, k)
			default:
				page.WriteString(referenceRow(k))
			}
		}
	}

	page.WriteString("\n## Keys that are refused\n\n| Key | What to do |\n|---|---|\n")
	for _, k := range refused {
		fmt.Fprintf(&page, "| `%s` | %s |\n", k.Name, sentence(k.Refusal))
	}
	for _, r := range removals {
		fmt.Fprintf(&page, "| `%s` | %s |\n", strings.TrimSuffix(r.key+": "+r.value, ": "), sentence(r.instead))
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
	fmt.Fprintf(&page, "| `longestJob`, `protectUntil` | %.0fh |\n", MaxJobAge.Hours())
	fmt.Fprintf(&page, "| `lookahead`, `maxWait` | %.0fh |\n", MaxWindow.Hours())
	fmt.Fprintf(&page, "| `timeout` | %s to %.0fm |\n", MinTimeout, MaxTimeout.Minutes())
	return page.String()
}

func referenceRow(k Key) string {
	name := "`" + k.Name + "`"
	if k.Connection {
		name += " †"
	}
	var meaning []string
	if k.SameAs != "" {
		meaning = append(meaning, "The same as `"+k.SameAs+"`.")
	}
	if k.Choices != nil {
		quoted := make([]string, len(k.Choices))
		for i, choice := range k.Choices {
			quoted[i] = "`" + choice + "`"
		}
		if len(quoted) == 1 {
			meaning = append(meaning, "Only "+quoted[0]+".", sentence(k.Refusal))
		} else {
			meaning = append(meaning, prose.Or(quoted)+".")
		}
	}
	if k.Doc != "" {
		meaning = append(meaning, k.Doc)
	}
	var titles []string
	for _, system := range onlyFor(k) {
		titles = append(titles, Lookup(system).Title)
	}
	return fmt.Sprintf("| %s | %s | %s | %s |\n", name, cmp.Or(strings.Join(titles, ", "), "all"), strings.Join(meaning, " "), code(k.Default))
}

func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + text + "`"
}

func sentence(clause string) string { return strings.ToUpper(clause[:1]) + clause[1:] + "." }
