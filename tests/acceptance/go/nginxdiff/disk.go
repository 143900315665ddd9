package main

import (
	"bytes"
	"compress/gzip"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"log"
	"math/big"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// The date of every file, and one on either side of it.
const (
	earlier  = "Wed, 01 Jan 2020 00:00:00 GMT"
	modified = "Thu, 02 Jan 2020 00:00:00 GMT"
	later    = "Fri, 03 Jan 2020 00:00:00 GMT"
)

// nginx has its own copy of the site in this folder.
const nginxPrefix = "nginx"

var fileNames = []string{
	"index.html", "page.html", "start.htm", "app.js", "style.css", "data.json", "one.txt", "UP.HTML", "plain", "x.mjs", "font.woff2", ".env",
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func write(path string, contents []byte) {
	check(os.MkdirAll(filepath.Dir(path), 0o755))
	check(os.WriteFile(path, contents, 0o644))
}

func writeDated(path string, contents []byte) {
	date := must(http.ParseTime(modified))
	write(path, contents)
	check(os.Chtimes(path, date, date))
}

// writeSite makes the files that are served, in the working directory. Each says which one it is.
func writeSite() {
	for _, folder := range []string{"", "a", "a/b", "a/a", "app", "docs"} {
		for _, name := range append([]string{"sp ace.txt", "app.js.gz", "only.js.gz"}, fileNames...) {
			path := filepath.Join("site", folder, name)
			contents := []byte(strings.Repeat("file "+strings.TrimSuffix(path, ".gz")+"\n", 3))
			if folder == "docs" && name == "index.html" {
				continue
			}
			if strings.HasSuffix(name, ".gz") {
				var packed bytes.Buffer
				packer := gzip.NewWriter(&packed)
				must(packer.Write(contents))
				check(packer.Close())
				contents = packed.Bytes()
			}
			writeDated(path, contents)
			// The guide's `dot-files` says that to the router such a file is not there.
			if !strings.HasPrefix(name, ".") {
				writeDated(filepath.Join(nginxPrefix, path), contents)
			}
		}
	}
	write("own/mime.types", []byte("types { text/html html; text/javascript js mjs; }\n"))
}

// writeCertificate makes one certificate, which is its own authority and serves every side.
func writeCertificate() tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		Subject:      pkix.Name{CommonName: "secure.test"},
		DNSNames:     []string{"secure.test"},
		NotBefore:    time.Now().Add(-time.Hour),
		NotAfter:     time.Now().Add(30 * 24 * time.Hour),
	}
	signed := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	write("tls/cert.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}))
	write("tls/key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))}))
	return must(tls.LoadX509KeyPair("tls/cert.pem", "tls/key.pem"))
}
