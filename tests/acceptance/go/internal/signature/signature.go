// Package signature signs webhooks as GitHub does, with a secret that the tests' sender and event source share.
package signature

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"io"
)

const Header = "X-Hub-Signature-256"

// Of reads a body to its end, and gives the value of its Header.
func Of(body io.Reader) (string, error) {
	mac := hmac.New(sha256.New, []byte("the secret of the tests"))
	_, err := io.Copy(mac, body)
	return "sha256=" + hex.EncodeToString(mac.Sum(nil)), err
}
