package redis

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"time"
)

const (
	// pingAfter is how long a subscription may be quiet before it is pinged, and then before it counts as lost.
	pingAfter = 3 * time.Second
	// maxPublished is the longest message that is passed on.
	maxPublished = 16 << 10
)

// Subscribe passes each message on the channels to handle, which must not keep
// it, until ctx ends or the connection is lost. It calls subscribed once no
// message can be missed. Messages over 16 KiB are dropped unread.
//
// go-redis's PubSub is not used, because it reconnects without saying what was
// missed, and holds a message of any size in memory.
func Subscribe(ctx context.Context, c Config, channels []string, subscribed func(), handle func(message []byte)) error {
	conn, err := c.dialMaster(ctx)
	if err != nil {
		return Explain(ctx, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	s := subscription{conn: conn, in: bufio.NewReaderSize(conn, bufferSize)}
	if err := s.open(c, channels); err != nil {
		return Explain(ctx, err)
	}
	subscribed()
	for {
		if err := s.receive(handle); err != nil {
			return Explain(ctx, err)
		}
	}
}

func (c Config) dialMaster(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*pingAfter)
	defer cancel()
	addr, _, err := c.locate(ctx)
	if err != nil {
		return nil, err
	}
	return c.dial(ctx, "tcp", addr)
}

type subscription struct {
	conn net.Conn
	in   *bufio.Reader
	// text is the last string that was read, and is empty if that was too long.
	text []byte
}

func (s *subscription) open(c Config, channels []string) error {
	var commands [][]string
	switch {
	case c.Username != "":
		commands = append(commands, []string{"auth", c.Username, c.Password})
	case c.Password != "":
		commands = append(commands, []string{"auth", c.Password})
	}
	for _, channel := range channels {
		commands = append(commands, []string{"subscribe", channel})
	}
	for _, command := range commands {
		if err := s.send(command...); err != nil {
			return err
		}
	}
	// A message may come between two confirmations, and is as good as one.
	for range commands {
		if _, err := s.readReply(); err != nil {
			return err
		}
	}
	return nil
}

// receive reads one reply. Only a ping tells a quiet connection from a dead one.
func (s *subscription) receive(handle func([]byte)) error {
	if err := s.conn.SetDeadline(time.Now().Add(pingAfter)); err != nil {
		return err
	}
	if _, err := s.in.Peek(1); errors.Is(err, os.ErrDeadlineExceeded) {
		if err := s.send("ping"); err != nil {
			return err
		}
	} else if err != nil {
		return err
	}
	isMessage, err := s.readReply()
	if isMessage && len(s.text) > 0 {
		handle(s.text)
	}
	return err
}

func (s *subscription) send(command ...string) error {
	request := fmt.Appendf(nil, "*%d\r\n", len(command))
	for _, word := range command {
		request = fmt.Appendf(request, "$%d\r\n%s\r\n", len(word), word)
	}
	if err := s.conn.SetWriteDeadline(time.Now().Add(pingAfter)); err != nil {
		return err
	}
	_, err := s.conn.Write(request)
	return err
}

// readReply reads a status or a flat array. If that is a message, text holds it afterwards.
func (s *subscription) readReply() (isMessage bool, err error) {
	if err := s.conn.SetReadDeadline(time.Now().Add(pingAfter)); err != nil {
		return false, err
	}
	elements, err := s.readElement()
	for i := 0; err == nil && i < elements; i++ {
		_, err = s.readElement()
		isMessage = isMessage || (i == 0 && string(s.text) == "message")
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = ErrNoAnswer
	}
	return isMessage && err == nil, err
}

// readElement returns the length of an array, or reads any other element whole.
func (s *subscription) readElement() (elements int, err error) {
	s.text = s.text[:0]
	line, err := s.in.ReadSlice('\n')
	if err != nil {
		return 0, err
	}
	kind, rest := line[0], bytes.TrimSpace(line[1:])
	length, err := strconv.Atoi(string(rest))
	switch {
	case kind == '+', kind == ':':
		return 0, nil
	case bytes.HasPrefix(line, []byte("-NOPERM")):
		return 0, fmt.Errorf("%w: %.*s", ErrNoRight, maxErrorText, rest)
	case kind == '-':
		// Redis repeats the arguments of a command that it does not know, and one may be the password.
		words, _, _ := bytes.Cut(rest, []byte(", with args"))
		return 0, fmt.Errorf("%.*s", maxErrorText, words)
	case err != nil || length < 0 || (kind != '*' && kind != '$'):
		return 0, fmt.Errorf("%w: it is not in Redis's protocol", ErrBadReply)
	case kind == '*':
		return length, nil
	}
	return 0, s.readString(length)
}

func (s *subscription) readString(length int) (err error) {
	if length > maxPublished {
		_, err = s.in.Discard(length)
	} else {
		s.text = append(s.text, make([]byte, length)...)
		_, err = io.ReadFull(s.in, s.text)
	}
	if err != nil {
		return err
	}
	_, err = s.in.Discard(len("\r\n"))
	return err
}
