// An SSH server that takes the password in PASSWORD, which OpenSSH could check only for a user of the system.
// It forwards to the loopback port that is its argument, and answers any command with a greeting and status 1.
package main

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"golang.org/x/crypto/ssh"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	config := &ssh.ServerConfig{PasswordCallback: func(_ ssh.ConnMetadata, given []byte) (*ssh.Permissions, error) {
		if string(given) != os.Getenv("PASSWORD") {
			return nil, errors.New("wrong password")
		}
		return nil, nil
	}}
	config.AddHostKey(must(ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))))
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	for {
		go serve(must(listener.Accept()), config)
	}
}

func serve(socket net.Conn, config *ssh.ServerConfig) {
	connection, channels, requests, err := ssh.NewServerConn(socket, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for wanted := range channels {
		channel, requests, err := wanted.Accept()
		if err != nil {
			return
		}
		if wanted.ChannelType() == "session" {
			(<-requests).Reply(true, nil)
			fmt.Fprintln(channel, "welcome", connection.User())
			channel.SendRequest("exit-status", false, []byte{0, 0, 0, 1})
		} else {
			target := must(net.Dial("tcp", "127.0.0.1:"+os.Args[1]))
			go io.Copy(channel, target)
			io.Copy(target, channel)
			target.Close()
		}
		channel.Close()
	}
}
