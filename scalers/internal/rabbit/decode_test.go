package rabbit

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func FuzzReplyIsDecodedOrRefusedInOurOwnWords(f *testing.F) {
	captured, err := filepath.Glob("../../rabbitmq/testdata/*/*.json")
	if err != nil || len(captured) == 0 {
		f.Fatalf("found no captured replies: %v", err)
	}
	for _, path := range captured {
		data, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		if !bytes.HasPrefix(data, []byte("[")) {
			data = []byte("[" + string(data) + "]")
		}
		f.Add(data)
	}
	f.Add([]byte(`[{"name":"rabbit@a","running":true,"uptime":5000,"partitions":[],"tags":["monitoring"]}]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		checkDecoding[queueRow](t, data)
		checkDecoding[detailsRow](t, data)
		checkDecoding[channelRow](t, data)
		checkDecoding[consumerRow](t, data)
		checkDecoding[connectionRow](t, data)
		checkDecoding[nodeRow](t, data)
		checkDecoding[userRow](t, data)
		checkDecoding[pageRow](t, data)
		checkDecoding[overviewRow](t, data)
	})
}

func checkDecoding[R row[T], T any](t *testing.T, data []byte) {
	t.Helper()
	list, err := decodeList[R](newDecoder(bytes.NewReader(data)), "jobs")
	if errors.Is(err, ErrNotAPI) || errors.Is(err, ErrTooLarge) || errors.Is(err, ErrWrongReply) {
		return
	}
	var rows []json.RawMessage
	if err != nil || json.Unmarshal(data, &rows) != nil || len(rows) != len(list) {
		t.Errorf("took %+v, %v from %s", list, err, data)
	}
}
