package redis

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
)

const (
	// maxReply bounds the memory that the answer to one pipeline takes.
	maxReply = 4 << 20
	// elementSize is about what go-redis allocates for each element of an array.
	elementSize = 32
	maxNesting  = 8
	// maxErrorText is how much of an error from Redis is kept.
	maxErrorText = 300

	// Under [Link.SendLarge], strings over longString are summarized, and
	// maxSummarized bounds their bytes in all.
	longString    = 1 << 10
	maxSummarized = 64 << 20
)

// replyLimits is how a link tells its connections that large replies are expected.
type replyLimits struct {
	summarize Summarizer // nil outside [Link.SendLarge]
	received  int        // bytes of strings, before they were summarized
}

// A guardedConn checks each part of a reply (RESP2) before go-redis sees it,
// because go-redis allocates whatever length a server announces.
type guardedConn struct {
	net.Conn
	in     *bufio.Reader
	limits *replyLimits

	checked     []byte // passed the checks, and waits to be read
	passThrough int    // bytes of a string that follow checked
	arrays      []int  // elements still to come in each open array
	size        int    // of the replies since the last request
	failure     error  // kept, because go-redis may read again after an error
}

func newGuardedConn(conn net.Conn, limits *replyLimits) *guardedConn {
	return &guardedConn{Conn: conn, in: bufio.NewReaderSize(conn, bufferSize), limits: limits}
}

func (c *guardedConn) Write(p []byte) (int, error) {
	// What is left over would be taken for the answer to this request.
	if c.in.Buffered() > 0 || len(c.arrays) > 0 {
		return 0, fmt.Errorf("%w: more came than was asked for", ErrBadReply)
	}
	c.size = 0
	return c.Conn.Write(p)
}

func (c *guardedConn) Read(p []byte) (int, error) {
	if c.failure != nil {
		return 0, c.failure
	}
	if len(c.checked) == 0 && c.passThrough > 0 {
		n, err := c.in.Read(p[:min(len(p), c.passThrough)])
		c.passThrough -= n
		return n, err
	}
	if len(c.checked) == 0 {
		part, err := c.nextPart()
		if err != nil {
			c.failure = err
			return 0, err
		}
		c.checked = part
	}
	n := copy(p, c.checked)
	c.checked = c.checked[n:]
	return n, nil
}

// nextPart returns the next line, or a whole summarized string.
func (c *guardedConn) nextPart() ([]byte, error) {
	line, err := c.readLine()
	if err != nil {
		return nil, err
	}
	if err := c.spend(len(line)); err != nil {
		return nil, err
	}
	kind := line[0]
	if kind != '$' && kind != '*' {
		return line, c.countElement(0)
	}

	length, err := strconv.Atoi(string(line[1 : len(line)-2]))
	switch {
	case err != nil || length < -1:
		return nil, fmt.Errorf("%w: a length is not a number", ErrBadReply)
	case length == -1:
		return line, c.countElement(0)
	case length > maxSummarized:
		return nil, ErrLongReply
	case kind == '*':
		return line, errors.Join(c.spend(length*elementSize), c.countElement(length))
	}

	c.limits.received += length
	if c.limits.summarize != nil && length > longString {
		return c.summarize(length)
	}
	c.passThrough = length + len("\r\n")
	return line, errors.Join(c.spend(length), c.countElement(0))
}

func (c *guardedConn) readLine() ([]byte, error) {
	first, err := c.in.Peek(1)
	if err != nil {
		return nil, err
	}
	if !bytes.ContainsAny(first, "+-:$*") {
		if start, _ := c.in.Peek(c.in.Buffered()); bytes.HasPrefix(start, []byte("HTTP/")) {
			return nil, ErrWebServer
		}
		return nil, fmt.Errorf("%w: it is not in Redis's protocol", ErrBadReply)
	}

	line, err := c.in.ReadSlice('\n')
	endless := errors.Is(err, bufio.ErrBufferFull)
	switch {
	case endless && line[0] == '-':
		return nil, fmt.Errorf("%w: an error of over %d KiB that begins %q", ErrBadReply, bufferSize>>10, line[1:maxErrorText])
	case endless:
		return nil, fmt.Errorf("%w: a line of over %d KiB", ErrBadReply, bufferSize>>10)
	case err != nil:
		return nil, err
	case len(line) < 3 || line[len(line)-2] != '\r':
		return nil, fmt.Errorf("%w: it is not in Redis's protocol", ErrBadReply)
	case line[0] == '-' && len(line) > maxErrorText:
		return fmt.Appendf(nil, "%s...\r\n", line[:maxErrorText-2]), nil
	}
	return line, nil
}

func (c *guardedConn) summarize(length int) ([]byte, error) {
	if c.limits.received > maxSummarized {
		return nil, ErrLongReply
	}
	text := &io.LimitedReader{R: c.in, N: int64(length)}
	summary := c.limits.summarize(text)
	// If reading failed within summarize, it fails again here.
	if _, err := c.in.Discard(int(text.N) + len("\r\n")); err != nil {
		return nil, err
	}
	return fmt.Appendf(nil, "$%d\r\n%s\r\n", len(summary), summary), errors.Join(c.spend(len(summary)), c.countElement(0))
}

func (c *guardedConn) spend(size int) error {
	if c.size += size; c.size > maxReply {
		return ErrLongReply
	}
	return nil
}

// countElement follows the nesting of arrays, which go-redis reads by recursion.
// children is the length of the element if it is an array.
func (c *guardedConn) countElement(children int) error {
	if len(c.arrays) > 0 {
		c.arrays[len(c.arrays)-1]--
	}
	if c.arrays = append(c.arrays, children); len(c.arrays) > maxNesting {
		return fmt.Errorf("%w: arrays are nested too deep", ErrBadReply)
	}
	for len(c.arrays) > 0 && c.arrays[len(c.arrays)-1] == 0 {
		c.arrays = c.arrays[:len(c.arrays)-1]
	}
	return nil
}
