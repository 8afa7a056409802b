package proc

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// Port is a loopback TCP port that stays reserved while nothing listens on it.
//
// It is below the kernel's ephemeral range, and sandboxes reserve it against
// each other by holding the UDP port of the same number.
type Port struct {
	number      int
	reservation net.PacketConn
}

// ReservePort finds a free port.
func ReservePort() (*Port, error) {
	const first, count = 20000, 12000
	var err error
	for range 200 {
		p := &Port{number: first + rand.IntN(count)}
		if p.reservation, err = net.ListenPacket("udp", p.Addr()); err != nil {
			continue
		}
		var probe net.Listener
		if probe, err = net.Listen("tcp", p.Addr()); err == nil {
			return p, probe.Close()
		}
		p.Release()
	}
	return nil, fmt.Errorf("find a free loopback port: %w", err)
}

// Number returns the port number as a string.
func (p *Port) Number() string { return strconv.Itoa(p.number) }

// Addr returns the host and port.
func (p *Port) Addr() string { return "127.0.0.1:" + p.Number() }

// Release ends the reservation.
func (p *Port) Release() { _ = p.reservation.Close() }
