"""Plays people on a Matrix homeserver with matrix-nio, for the tests in ../matrix.

Each line of stdin names a method of `People` and has its arguments. Each line of stdout has a result.
"""

import asyncio
import base64
import io
import json
import logging
import os
import sys
from urllib.parse import quote

import nio
from Crypto.Cipher import AES
from Crypto.Hash import HMAC, SHA256
from Crypto.Protocol.KDF import HKDF
from nio.crypto.attachments import decrypt_attachment
from signedjson.key import encode_verify_key_base64, generate_signing_key
from signedjson.sign import sign_json

BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"


class Client(nio.AsyncClient):
    """A client that can delay the keys that it sends."""

    held_keys = None

    async def send(self, method, path, data=None, *args, **kwargs):
        if self.held_keys is not None and "/sendToDevice/m.room.encrypted" in path:
            self.held_keys.append(json.loads(data))
            data = '{"messages": {}}'
        return await super().send(method, path, data, *args, **kwargs)


class People:
    def __init__(self, url, folder):
        self.url, self.folder = url, folder
        self.clients, self.histories = {}, {}

    async def register(self, who, password, encrypts):
        config = nio.AsyncClientConfig(encryption_enabled=encrypts)
        client = Client(self.url, who, store_path=self.folder, config=config)
        response = await client.register(who[1:].split(":")[0], password)
        assert isinstance(response, nio.RegisterResponse), response
        self.clients[who] = client
        await self.catch_up(who)
        return client.access_token

    async def catch_up(self, who):
        client = self.clients[who]
        await client.sync(timeout=0)
        if client.should_upload_keys:
            await client.keys_upload()
        if client.should_query_keys:
            await client.keys_query()

    async def call(self, who, method, path, body):
        client = self.clients[who]
        headers = {"authorization": f"Bearer {client.access_token}"}
        path = quote(f"/_matrix/client/v3/{path}", safe="/?=&")
        response = await client.send(method, path, json.dumps(body), headers)
        return await response.json()

    async def send(self, who, room, kind, content):
        await self.catch_up(who)
        response = await self.clients[who].room_send(room, kind, content, ignore_unverified_devices=True)
        assert isinstance(response, nio.RoomSendResponse), response
        return response.event_id

    async def upload(self, who, room, text):
        """Returns the fields that name the file in a message."""
        await self.catch_up(who)
        client, data = self.clients[who], text.encode()
        response, keys = await client.upload(io.BytesIO(data), encrypt=client.rooms[room].encrypted, filesize=len(data))
        address = {"url": response.content_uri}
        return {"file": keys | address} if keys else address

    async def history(self, who, room):
        """All of a room's events. One that was decrypted has `was_encrypted`, and a file has `text`."""
        await self.catch_up(who)
        known = self.histories.setdefault((who, room), {"start": "", "events": []})
        while True:
            path = f"rooms/{room}/messages?dir=f&limit=500{known['start']}"
            page = await self.call(who, "GET", path, {})
            if not page["chunk"]:
                break
            known["start"] = f"&from={page['end']}"
            known["events"] += page["chunk"]
        known["events"] = [await self.opened(who, room, event) for event in known["events"]]
        return known["events"]

    async def opened(self, who, room, event):
        client = self.clients[who]
        if "ciphertext" in event["content"]:
            try:
                megolm = nio.MegolmEvent.from_dict(dict(event))
                decrypted = client.olm.decrypt_megolm_event(megolm, room)
            except nio.EncryptionError:
                return event
            event = event | decrypted.source | {"was_encrypted": True}
        content = event["content"]
        if "filename" in content and "text" not in event:
            keys = content.get("file")
            data = (await client.download((keys or content)["url"])).body
            if keys:
                data = decrypt_attachment(data, keys["key"]["k"], keys["hashes"]["sha256"], keys["iv"])
            event["text"] = data.decode()
        return event

    async def hold_keys(self, who, room):
        """Begins a new key for the room, and keeps it back."""
        self.clients[who].held_keys = []
        self.clients[who].invalidate_outbound_session(room)

    async def release_keys(self, who):
        client = self.clients[who]
        held, client.held_keys = client.held_keys, None
        for body in held:
            await self.call(who, "PUT", f"sendToDevice/m.room.encrypted/{os.urandom(8).hex()}", body)

    async def set_up_recovery(self, who):
        """Makes an identity and a secret storage as the specification describes. Returns the recovery key."""
        keys, upload = {}, {}
        for usage in ("master", "self_signing", "user_signing"):
            key = keys[usage] = generate_signing_key("")
            key.version = encode_verify_key_base64(key.verify_key)
            public = {"user_id": who, "usage": [usage], "keys": {f"ed25519:{key.version}": key.version}}
            upload[f"{usage}_key"] = sign_json(public, who, keys["master"])
        await self.call(who, "POST", "keys/device_signing/upload", upload)

        secret, name = os.urandom(32), "m.cross_signing.self_signing"
        private_key = unpadded(keys["self_signing"].encode()).encode()
        check = sealed(secret, "", bytes(32))
        account_data = {
            "m.secret_storage.default_key": {"key": "k"},
            "m.secret_storage.key.k": {
                "algorithm": "m.secret_storage.v1.aes-hmac-sha2",
                "iv": check["iv"],
                "mac": check["mac"],
            },
            name: {"encrypted": {"k": sealed(secret, name, private_key)}},
        }
        for kind, content in account_data.items():
            await self.call(who, "PUT", f"user/{who}/account_data/{kind}", content)
        return recovery_key(secret)


def unpadded(data):
    return base64.b64encode(data).decode().rstrip("=")


def sealed(secret, name, plain):
    aes_key, mac_key = HKDF(secret, 32, bytes(32), SHA256, num_keys=2, context=name.encode())
    iv = os.urandom(8) + bytes(8)
    encrypted = AES.new(aes_key, AES.MODE_CTR, nonce=b"", initial_value=iv).encrypt(plain)
    mac = HMAC.new(mac_key, encrypted, SHA256).digest()
    return {"iv": unpadded(iv), "ciphertext": unpadded(encrypted), "mac": unpadded(mac)}


def recovery_key(secret):
    data, parity = b"\x8b\x01" + secret, 0
    for byte in data:
        parity ^= byte
    number, digits = int.from_bytes(data + bytes([parity]), "big"), ""
    while number:
        number, digit = divmod(number, 58)
        digits = BASE58[digit] + digits
    return " ".join(digits[start : start + 4] for start in range(0, len(digits), 4))


async def main():
    people = People(*sys.argv[1:])
    while line := await asyncio.to_thread(sys.stdin.readline):
        method, *arguments = json.loads(line)
        print(json.dumps(await getattr(people, method)(*arguments)), flush=True)


logging.getLogger("nio").setLevel(logging.CRITICAL)
asyncio.run(main())
