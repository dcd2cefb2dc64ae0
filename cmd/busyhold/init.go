package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/busyhold/busyhold/internal/cli/convert"
	"github.com/busyhold/busyhold/internal/cli/manifest"
	"github.com/busyhold/busyhold/internal/cli/remote"
	"github.com/busyhold/busyhold/internal/cli/setup"
	"github.com/busyhold/busyhold/internal/trigger"
)

type initFlags struct {
	kubectlFlags
	setup.Options

	files          []string
	source, queues string
	fewest, most   uint16
	diff           bool
}

func newInitCommand() *cobra.Command {
	var f initFlags
	cmd := &cobra.Command{
		Use:   "init [NAME]",
		Short: "Print a worker's manifests, rewritten for a trial or a safe setup",
		Long: `Reads a worker's Deployment or StatefulSet, with its ScaledObject or HPA if it has
one, and prints them with busyhold's trigger and the settings that go with it.
Notes go to standard error. It changes nothing, and prints no Secret's contents.

If something cannot be carried over or seen, it prints nothing, and names the
flag that stands in for it.`,
		Example: `  busyhold init -n billing worker --observe-only | kubectl apply -f -
  busyhold init -n billing worker --longest-job 1h --max-wait 5m | kubectl apply -f -
  helm template ./chart | busyhold init -f - --longest-job 1h --diff`,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVarP(&f.files, "filename", "f", nil, "read this `file` or folder, or - for standard input, instead of a cluster (repeatable)")
	flags.StringVar(&f.LongestJob, "longest-job", "", "the longest `time` that a job takes, such as 1h")
	flags.StringVar(&f.MaxWait, "max-wait", "", "the `time` that a job may wait to start, with any exceptions by queue: 5m,critical=30s")
	flags.BoolVar(&f.Observe, "observe-only", false, "only add a trigger that watches, beside the present ones")
	flags.BoolVar(&f.diff, "diff", false, "print only the changes")
	flags.StringVar(&f.ScalerAddress, "scaler-address", "", "busyhold's `host:port` (default: the trigger's, or "+convert.UsualAddress+")")
	flags.StringVar(&f.source, "source", "", "the job `system`, if the worker's command does not show it: sidekiq, celery or rabbitmq")
	flags.StringVar(&f.URLVariable, "url-from-env", "", "the worker's `variable` that holds the broker's URL")
	flags.StringVar(&f.SentinelMaster, "sentinel-master", "", "the master's `name`, if that URL leads to Sentinels")
	flags.StringVar(&f.queues, "queues", "", "the `names` of queues to add, which the manifests do not show, with commas between them")
	flags.StringVar(&f.JobsPerPod, "jobs-per-pod", "", "the `number` of jobs that a pod runs at once")
	flags.Uint16Var(&f.fewest, "min-replicas", 0, "the fewest `pods` (default: as now, or 0 with no autoscaler)")
	flags.Uint16Var(&f.most, "max-replicas", 0, "the most `pods` (default: as now)")
	flags.StringVar(&f.DrainImage, "drain-image", "", "busyhold's `image`, for the drain hook of a Sidekiq whose command is not in the manifest")
	f.register(flags, "the namespace (default: the context's); with -f, that of objects which name none")
	return cmd
}

func (f *initFlags) run(cmd *cobra.Command, args []string) error {
	if err := errors.Join(f.readArgs(args), f.readLimits(cmd), f.readWorker()); err != nil {
		return err
	}
	store, err := f.open(cmd)
	if err != nil {
		return err
	}
	result, err := setup.Run(cmd.Context(), store, f.Options)
	if err != nil {
		return err
	}
	result.WriteNotes(cmd.ErrOrStderr())
	if f.diff {
		return result.WriteDiff(cmd.OutOrStdout())
	}
	return result.WriteYAML(cmd.OutOrStdout())
}

// readArgs takes further files after -f, as the shell gives them for -f *.yaml.
func (f *initFlags) readArgs(args []string) error {
	for _, arg := range args {
		_, err := os.Stat(arg)
		isManifest := slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(arg)))
		switch isFile := isManifest || err == nil && strings.Contains(arg, "/"); {
		case isFile && len(f.files) == 0:
			return fmt.Errorf("%q looks like a file or folder, not a workload's name; put -f before it", arg)
		case isFile:
			f.files = append(f.files, arg)
		case f.Name != "":
			return errors.New("init takes one NAME at most")
		default:
			f.Name = arg[strings.LastIndex(arg, "/")+1:] // kubectl writes deployment/worker
		}
	}
	if f.Name == "" && len(f.files) == 0 {
		return errors.New("give the NAME of a workload in the cluster, or manifests with -f")
	}
	return nil
}

func (f *initFlags) readLimits(cmd *cobra.Command) error {
	if cmd.Flags().Changed("min-replicas") {
		f.MinReplicas = new(int(f.fewest))
	}
	if cmd.Flags().Changed("max-replicas") {
		if f.most == 0 {
			return errors.New("--max-replicas must be 1 or more")
		}
		f.MaxReplicas = new(int(f.most))
	}
	if f.Observe && (f.MinReplicas != nil || f.MaxReplicas != nil) {
		return errors.New("--observe-only changes no limit, so give --min-replicas and --max-replicas when you switch over")
	}
	return nil
}

func (f *initFlags) readWorker() (err error) {
	f.Queues = trigger.Split(f.queues, ",")
	if strings.ContainsAny(f.URLVariable, ":/$") {
		return errors.New("--url-from-env takes the name of a variable, and not its value")
	}
	if f.source != "" {
		if f.Source, _, err = trigger.ParseTarget(map[string]string{"source": f.source}); err != nil {
			return fmt.Errorf("--%w", err)
		}
	}
	return nil
}

func (f *initFlags) open(cmd *cobra.Command) (manifest.Store, error) {
	if len(f.files) > 0 {
		return manifest.ReadFiles(f.files, cmd.InOrStdin(), f.namespace)
	}
	config, namespace, err := f.load("give manifests with -f")
	if err != nil {
		return nil, err
	}
	cluster, err := remote.NewCluster(config)
	if err != nil {
		return nil, err
	}
	return cluster.Namespace(namespace), nil
}
