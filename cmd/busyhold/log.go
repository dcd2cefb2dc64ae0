package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"

	"github.com/go-logr/logr"
	"github.com/redis/go-redis/v9"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
)

type logFlags struct {
	level  string
	format format
}

func (l *logFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&l.level, "log-level", "info", "debug, info, warn or error")
	flags.Var(&l.format, "log-format", "text or json")
}

func (l *logFlags) logger(w io.Writer) (*slog.Logger, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(l.level)); err != nil {
		return nil, fmt.Errorf("--log-level: %q is not debug, info, warn or error", l.level)
	}
	options := &slog.HandlerOptions{Level: level}
	if l.format.json {
		return slog.New(slog.NewJSONHandler(w, options)), nil
	}
	return slog.New(slog.NewTextHandler(w, options)), nil
}

// silenceLibraries turns off the logs that go-redis and client-go write at
// every retry. Their errors reach our own log, once and with secrets removed.
func silenceLibraries() {
	redis.SetLogger(noLog{})
	klog.SetLogger(logr.Discard())
}

type noLog struct{}

func (noLog) Printf(context.Context, string, ...any) {}
