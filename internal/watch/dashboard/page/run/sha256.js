
// Browsers keep their own SHA-256 from pages that come over plain HTTP, as this one does.

// The constants are the first 32 bits after the point of the primes' square and cube roots.
const primes = Array.from({ length: 310 }, (_, i) => i + 2).filter((n, _, all) => all.every((d) => d >= n || n % d));
const rootBits = (root) => (prime) => ((root(prime) % 1) * 2 ** 32) >>> 0;
const rotate = (word, by) => (word >>> by) | (word << (32 - by));

function sha256(bytes) {
  const padded = new Uint8Array(Math.ceil((bytes.length + 9) / 64) * 64), view = new DataView(padded.buffer);
  padded.set([...bytes, 0x80]);
  view.setUint32(padded.length - 4, 8 * bytes.length);
  const constants = primes.map(rootBits(Math.cbrt));
  let hash = primes.slice(0, 8).map(rootBits(Math.sqrt));
  for (let block = 0; block < padded.length; block += 64) {
    const words = [];
    let [a, b, c, d, e, f, g, h] = hash;
    constants.forEach((constant, i) => {
      const [x, y] = [words[i - 15], words[i - 2]];
      words[i] = i < 16 ? view.getUint32(block + 4 * i)
        : (words[i - 16] + (rotate(x, 7) ^ rotate(x, 18) ^ (x >>> 3)) + words[i - 7] + (rotate(y, 17) ^ rotate(y, 19) ^ (y >>> 10))) | 0;
      const first = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g)) + constant + words[i];
      const second = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
      [a, b, c, d, e, f, g, h] = [(first + second) | 0, a, b, c, (d + first) | 0, e, f, g];
    });
    hash = [a, b, c, d, e, f, g, h].map((word, i) => (word + hash[i]) | 0);
  }
  return hash.flatMap((word) => [24, 16, 8, 0].map((shift) => (word >>> shift) & 255));
}

// controlKey derives what the server's function of that name does, so that the token itself
// never crosses the network.
function controlKey(token) {
  const encode = (text) => [...new TextEncoder().encode(text)];
  const key = encode(token).length > 64 ? sha256(encode(token)) : encode(token);
  const pad = (byte) => Array.from({ length: 64 }, (_, i) => (key[i] ?? 0) ^ byte);
  const mac = sha256([...pad(0x5c), ...sha256([...pad(0x36), ...encode("swarm control key")])]);
  return mac.slice(0, 16).map((byte) => byte.toString(16).padStart(2, "0")).join("");
}
