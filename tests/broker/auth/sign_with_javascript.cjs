// Signs each request read from standard input with the JavaScript SDK's signer.
const { SignatureV4 } = require("@smithy/signature-v4");
const { Sha256 } = require("@aws-crypto/sha256-js");

const { credentials, requests } = JSON.parse(require("node:fs").readFileSync(0, "utf8"));
const signed = requests.map(({ service, presign, ...request }) => {
  const signer = new SignatureV4({ credentials, service, region: "us-east-1", sha256: Sha256 });
  return presign ? signer.presign(request, { expiresIn: 60 }) : signer.sign(request);
});
Promise.all(signed).then((all) => console.log(JSON.stringify(all)));
