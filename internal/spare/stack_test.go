package spare

import (
	"errors"
	"io"
	"testing"
)

func TestStackPassesOnAnErrorOrAPanic(t *testing.T) {
	if err := Stack(func() error { return io.EOF }); !errors.Is(err, io.EOF) {
		t.Errorf("the error became %v", err)
	}
	defer func() {
		if value := recover(); value != "broken" {
			t.Errorf("the panic became %v", value)
		}
	}()
	_ = Stack(func() error { panic("broken") })
}
