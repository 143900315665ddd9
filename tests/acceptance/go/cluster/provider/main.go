// Provider is an OpenID Connect provider for oauth2-proxy in the cluster. It signs in ann@example.com without asking.
package main

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"flag"
	"log"
	"net/http"
	"net/url"
	"time"
)

var (
	listen   = flag.String("listen", ":8080", "the address to serve")
	issuer   = flag.String("issuer", "http://provider", "the URL at which it is reached")
	clientID = flag.String("client-id", "router", "the audience of its tokens")

	encode = base64.RawURLEncoding.EncodeToString
)

type object = map[string]any

func main() {
	flag.Parse()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		log.Fatal(err)
	}
	serveJSON("GET /.well-known/openid-configuration", object{
		"issuer":                 *issuer,
		"authorization_endpoint": *issuer + "/authorize",
		"token_endpoint":         *issuer + "/token",
		"jwks_uri":               *issuer + "/keys",
	})
	publicKey := object{"kty": "RSA", "alg": "RS256", "kid": "only", "n": encode(key.N.Bytes()), "e": "AQAB"}
	serveJSON("GET /keys", object{"keys": []object{publicKey}})
	serveJSON("POST /token", object{"token_type": "Bearer", "access_token": "access", "id_token": idToken(key)})
	http.HandleFunc("GET /authorize", authorize)
	http.HandleFunc("GET /{$}", func(http.ResponseWriter, *http.Request) {})
	log.Fatal(http.ListenAndServe(*listen, nil))
}

func serveJSON(pattern string, document object) {
	http.HandleFunc(pattern, func(reply http.ResponseWriter, _ *http.Request) {
		reply.Header().Set("Content-Type", "application/json")
		json.NewEncoder(reply).Encode(document)
	})
}

func authorize(reply http.ResponseWriter, request *http.Request) {
	asked := request.URL.Query()
	granted := url.Values{"code": {"granted"}, "state": {asked.Get("state")}}
	http.Redirect(reply, request, asked.Get("redirect_uri")+"?"+granted.Encode(), http.StatusFound)
}

func idToken(key *rsa.PrivateKey) string {
	header, _ := json.Marshal(object{"alg": "RS256", "kid": "only"})
	claims, _ := json.Marshal(object{
		"iss":            *issuer,
		"aud":            *clientID,
		"exp":            time.Now().Add(24 * time.Hour).Unix(),
		"sub":            "ann",
		"email":          "ann@example.com",
		"email_verified": true,
		"groups":         []string{},
	})
	signed := encode(header) + "." + encode(claims)
	digest := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(nil, key, crypto.SHA256, digest[:])
	if err != nil {
		log.Fatal(err)
	}
	return signed + "." + encode(signature)
}
