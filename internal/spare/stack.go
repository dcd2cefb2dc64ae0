package spare

// Stack runs f on another goroutine, and waits for it. A goroutine keeps the
// stack that its deepest call needed, and each of KEDA's streams is a goroutine
// that mostly waits. This keeps those at 4 KiB instead of 8 or 16.
//
// If f panics, so does Stack, where its caller can recover.
func Stack(f func() error) (err error) {
	panicked := make(chan any, 1)
	go func() {
		defer func() { panicked <- recover() }()
		err = f()
	}()
	if value := <-panicked; value != nil {
		panic(value)
	}
	return err
}
