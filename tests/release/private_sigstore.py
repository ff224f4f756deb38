"""A private Sigstore on loopback: an OIDC issuer, Fulcio with embedded SCTs, and Rekor v1."""

import base64
import hashlib
import json
import struct
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlencode, urlsplit

import jwt
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tests.release.loopback import Loopback

ISSUER = "https://issuer.example"
WORKFLOW = "https://git.example/acme/policy/.github/workflows/pinfold-release.yml@refs/heads/main"
SINCE = {"start": "2020-01-01T00:00:00Z"}


def b64(data):
    return base64.b64encode(data).decode()


def sha(data):
    return hashlib.sha256(data).digest()


def canonical(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


class Key:
    def __init__(self):
        self.private = ec.generate_private_key(ec.SECP256R1())
        public = self.private.public_key()
        self.der = public.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        self.id = sha(self.der)

    def sign(self, data):
        return self.private.sign(data, ec.ECDSA(SHA256()))

    def as_log(self, url):
        key = {"rawBytes": b64(self.der), "keyDetails": "PKIX_ECDSA_P256_SHA_256"}
        return {
            "baseUrl": url,
            "hashAlgorithm": "SHA2_256",
            "publicKey": key | {"validFor": SINCE},
            "logId": {"keyId": b64(self.id)},
        }


class Sigstore(Loopback):
    def __init__(self):
        super().__init__()
        self.identity, self.issuer = WORKFLOW, ISSUER
        self._ca, self._ct, self._rekor = Key(), Key(), Key()
        self._name = x509.Name.from_rfc4514_string("CN=fulcio,O=test")
        public = self._ca.private.public_key()
        self._root = (
            self._certificate(public, self._name, timedelta(days=365), signs_certificates=True)
            .add_extension(x509.BasicConstraints(True, None), True)
            .sign(self._ca.private, SHA256())
        )

    def trusted_root(self):
        authority = {
            "subject": {"organization": "test", "commonName": "fulcio"},
            "uri": self.origin,
            "certChain": {
                "certificates": [{"rawBytes": b64(self._root.public_bytes(Encoding.DER))}]
            },
            "validFor": SINCE,
        }
        return {
            "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
            "tlogs": [self._rekor.as_log(self.origin)],
            "certificateAuthorities": [authority],
            "ctlogs": [self._ct.as_log(self.origin)],
            "timestampAuthorities": [],
        }

    def client_config(self):
        here = [{"url": self.origin, "majorApiVersion": 1, "validFor": SINCE, "operator": "test"}]
        return {
            "mediaType": "application/vnd.dev.sigstore.clienttrustconfig.v0.1+json",
            "trustedRoot": self.trusted_root(),
            "signingConfig": {
                "mediaType": "application/vnd.dev.sigstore.signingconfig.v0.2+json",
                **dict.fromkeys(["caUrls", "oidcUrls", "rekorTlogUrls"], here),
                "rekorTlogConfig": {"selector": "ANY"},
                "tsaUrls": [],
                "tsaConfig": {"selector": "ANY"},
            },
        }

    def token(self):
        now = int(time.time())
        claims = {"iss": self.issuer, "sub": self.identity, "aud": "sigstore"}
        return jwt.encode(claims | {"iat": now, "exp": now + 600}, self._ca.private, "ES256")

    def github_job(self):
        """The variables with which a GitHub Actions job asks for its identity token."""
        return {
            "GITHUB_ACTIONS": "true",
            "ACTIONS_ID_TOKEN_REQUEST_URL": f"{self.origin}/job-token",
            "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "job",
        }

    def answer(self, request):
        url = urlsplit(request.path)
        if url.path == "/authorize":
            query = parse_qs(url.query)
            back = urlencode({"code": "granted", "state": query["state"][0]})
            return request.reply(302, Location=f"{query['redirect_uri'][0]}?{back}")
        endpoints = {"authorization_endpoint": "authorize", "token_endpoint": "token"}
        answer = {
            "/.well-known/openid-configuration": lambda _: {
                name: f"{self.origin}/{path}" for name, path in endpoints.items()
            },
            "/token": lambda _: {"access_token": self.token()},
            "/job-token": lambda _: {"value": self.token()},
            "/api/v2/signingCert": self._certify,
            "/api/v1/log/entries": self._log,
        }[url.path.rstrip("/")](request)
        return request.reply(200, json.dumps(answer).encode(), Content_Type="application/json")

    def _certificate(self, public, subject, life, signs_certificates=False):
        now, ca = datetime.now(UTC), signs_certificates
        usage = x509.KeyUsage(not ca, False, False, False, False, ca, ca, False, False)
        authority = x509.AuthorityKeyIdentifier.from_issuer_public_key(
            self._ca.private.public_key()
        )
        return (
            x509.CertificateBuilder(self._name, subject, public, x509.random_serial_number())
            .not_valid_before(now - timedelta(minutes=1))
            .not_valid_after(now + life)
            .add_extension(usage, True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), False)
            .add_extension(authority, False)
        )

    def _certify(self, request):
        token = request.headers["Authorization"].removeprefix("Bearer ")
        claims = jwt.decode(token, self._ca.private.public_key(), ["ES256"], audience="sigstore")
        pem = base64.b64decode(json.loads(request.body)["certificateSigningRequest"])
        kind = x509.UniformResourceIdentifier if "://" in claims["sub"] else x509.RFC822Name
        public = x509.load_pem_x509_csr(pem).public_key()
        draft = (
            self._certificate(public, x509.Name([]), timedelta(minutes=10))
            .add_extension(x509.ExtendedKeyUsage([x509.OID_CODE_SIGNING]), False)
            .add_extension(x509.SubjectAlternativeName([kind(claims["sub"])]), True)
            .add_extension(_extension("1.3.6.1.4.1.57264.1.1", claims["iss"].encode()), False)
        )
        stamps = self._stamp(draft.sign(self._ca.private, SHA256()).tbs_certificate_bytes)
        leaf = draft.add_extension(stamps, False).sign(self._ca.private, SHA256())
        chain = [each.public_bytes(Encoding.PEM).decode() for each in (leaf, self._root)]
        return {"signedCertificateEmbeddedSct": {"chain": {"certificates": chain}}}

    def _stamp(self, tbs):
        """A signed certificate timestamp, by RFC 6962."""
        now = struct.pack("!Q", int(time.time() * 1000))
        entry = b"\0\1" + self._ca.id + len(tbs).to_bytes(3) + tbs
        signature = self._ct.sign(b"\0\0" + now + entry + b"\0\0")
        stamps = _sized(_sized(b"\0" + self._ct.id + now + b"\0\0\4\3" + _sized(signature)))
        return _extension("1.3.6.1.4.1.11129.2.4.2", bytes([4, len(stamps)]) + stamps)

    def _log(self, request):
        """Each entry is the only leaf of its tree."""
        proposed = json.loads(request.body)["spec"]["proposedContent"]
        envelope = json.loads(proposed["envelope"])
        hashed = {
            "envelopeHash": proposed["envelope"].encode(),
            "payloadHash": base64.b64decode(envelope["payload"]),
        }
        spec = {name: {"algorithm": "sha256", "value": sha(v).hex()} for name, v in hashed.items()}
        spec["signatures"] = [
            {"signature": envelope["signatures"][0]["sig"], "verifier": proposed["verifiers"][0]}
        ]
        body = canonical({"apiVersion": "0.0.1", "kind": "dsse", "spec": spec})
        root = sha(b"\0" + body)
        note = f"rekor - 1\n1\n{b64(root)}\n"
        note += f"\n— rekor {b64(self._rekor.id[:4] + self._rekor.sign(note.encode()))}\n"
        entry = {"body": b64(body), "integratedTime": int(time.time()), "logIndex": 0}
        entry["logID"] = self._rekor.id.hex()
        proof = {"checkpoint": note, "hashes": [], "logIndex": 0, "treeSize": 1}
        entry["verification"] = {
            "inclusionProof": proof | {"rootHash": root.hex()},
            "signedEntryTimestamp": b64(self._rekor.sign(canonical(entry))),
        }
        return {root.hex(): entry}


def _sized(data):
    return len(data).to_bytes(2) + data


def _extension(oid, value):
    return x509.UnrecognizedExtension(x509.ObjectIdentifier(oid), value)
