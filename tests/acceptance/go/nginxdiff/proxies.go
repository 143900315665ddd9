package main

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
)

type proxy int

const (
	nginx proxy = iota
	router
)

// A bench runs files through both proxies, one at a time and on the same ports.
type bench struct {
	programs  map[proxy]string
	mimeTypes string
	services  *services
	client    *client
}

// run gives the outcome of each request. An error is what the proxy said as it refused the file.
func (b *bench) run(through proxy, f *file, requests []request) ([]*outcome, error) {
	command, ready := b.command(through, f)
	output, input, err := os.Pipe()
	check(err)
	defer output.Close()
	command.Stdout, command.Stderr = input, input
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(command.Start())
	input.Close()
	defer command.Wait()
	defer command.Process.Kill()

	var said strings.Builder
	for lines := bufio.NewReader(output); !strings.Contains(said.String(), ready); {
		text, err := lines.ReadString('\n')
		said.WriteString(text)
		if err != nil {
			return nil, errors.New(said.String())
		}
	}
	go io.Copy(io.Discard, output)
	defer b.client.hangUp()
	b.services.take(through)
	outcomes := make([]*outcome, len(requests))
	for index, next := range requests {
		outcomes[index] = b.client.send(next, f.secondListener)
		outcomes[index].arrivals = b.services.take(through)
		// Some of nginx's replies spoil their connection, as when `$uri` puts a line break into a header.
		if through == nginx {
			b.client.hangUp()
		}
	}
	return outcomes, nil
}

// command writes the file. It gives the command that serves it, and what that prints once it listens.
func (b *bench) command(through proxy, f *file) (*exec.Cmd, string) {
	folder := must(os.Getwd())
	if through == router {
		write("router.conf", []byte(f.root.render(router, "")))
		// It would wait for a dead service to come back, and ask the machine's own DNS server.
		overrides := "--overrides={timeouts: {refused: 0s}, dns: {servers: [127.0.0.1]}}"
		return exec.Command(b.programs[router], "serve", "--nginx", folder+"/router.conf", "--workers=1", "--access-log=off", overrides), `"listen"`
	}
	text := f.root.render(nginx, "")
	if !f.root.has("http") {
		// This is what the nginx image has around the files of conf.d.
		http := block("http", slices.Concat(temporaryPaths(), f.root.children)...)
		if !f.root.has("default_type") {
			http.add(line("default_type application/octet-stream"))
		}
		http.children = slices.Insert(http.children, 0, line("include mime.types"))
		text = block("", append(processSettings(), block("events"), http)...).render(nginx, "")
	}
	write("nginx.conf", []byte(strings.ReplaceAll(text, "include mime.types", "include "+b.mimeTypes)))
	check(os.MkdirAll(nginxPrefix+"/var/log/nginx", 0o755))
	os.Remove(nginxPrefix + "/var/log/nginx/access.log")
	return exec.Command(b.programs[nginx], "-e", "stderr", "-p", folder+"/"+nginxPrefix, "-c", folder+"/nginx.conf"), "getrlimit"
}
