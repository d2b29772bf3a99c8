//! AES and HMAC. No message shows a key or a value.

use aws_lc_rs::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::cipher::{
    self, DecryptionContext, EncryptionContext, PaddedBlockDecryptingKey, PaddedBlockEncryptingKey, UnboundCipherKey,
};
use aws_lc_rs::error::Unspecified;
use hmac::{KeyInit, Mac, SimpleHmac};
use inlet_error::{Error, Result};

use crate::Function;
use crate::call::Want::{Bytes, Text};
use crate::call::invalid_argument;
use crate::row::Row;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar("aes_encrypt", 2..=6, |call| {
        let call = call.or(2, "GCM").or(3, "DEFAULT").or(4, "").or(5, "");
        call.write(&[Bytes, Bytes, Text, Text, Bytes], |row, out: &mut Vec<u8>| {
            Aes::new(row, row.bytes(5))?.encrypt(row.bytes(0), row.bytes(4), out)
        })
    }),
    Function::scalar("aes_decrypt try_aes_decrypt", 2..=5, |call| {
        let call = call.or(2, "GCM").or(3, "DEFAULT").or(4, "");
        call.write(&[Bytes, Bytes, Text, Text, Bytes], |row, out: &mut Vec<u8>| {
            Aes::new(row, row.bytes(4))?.decrypt(row.bytes(0), out).map_err(|_| {
                let message = "The value is damaged, or was not encrypted with this key, mode and additional data. \
                               try_aes_decrypt gives NULL instead.";
                Error::data("INVALID_PARAMETER_VALUE.AES_CRYPTO_ERROR", message)
            })
        })
    }),
    Function::scalar("hmac", 2..=3, |call| call.or(2, "SHA-256").write(&[Bytes, Bytes, Text], push_hmac)),
];

fn push_hmac(row: Row<'_>, out: &mut Vec<u8>) -> Result<()> {
    fn with<M: Mac + KeyInit>(row: Row<'_>, out: &mut Vec<u8>) -> Result<()> {
        let mac = M::new_from_slice(row.bytes(0)).map_err(Error::internal)?;
        out.extend_from_slice(&mac.chain_update(row.bytes(1)).finalize().into_bytes());
        Ok(())
    }
    match row.text(2).to_ascii_uppercase().replace('-', "").as_str() {
        "MD5" => with::<SimpleHmac<md5::Md5>>(row, out),
        "SHA1" => with::<SimpleHmac<sha1::Sha1>>(row, out),
        "SHA224" => with::<SimpleHmac<sha2::Sha224>>(row, out),
        "SHA256" => with::<SimpleHmac<sha2::Sha256>>(row, out),
        "SHA384" => with::<SimpleHmac<sha2::Sha384>>(row, out),
        "SHA512" => with::<SimpleHmac<sha2::Sha512>>(row, out),
        _ => Err(invalid_argument("hmac", "the algorithm must be MD5, SHA-1, SHA-224, SHA-256, SHA-384 or SHA-512")),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Gcm,
    Cbc,
    Ecb,
}

impl Mode {
    fn new(mode: &str, padding: &str) -> Result<Self> {
        let known = [("GCM", "NONE", Self::Gcm), ("CBC", "PKCS", Self::Cbc), ("ECB", "PKCS", Self::Ecb)];
        let pads_as = |usual: &str| padding.eq_ignore_ascii_case(usual) || padding.eq_ignore_ascii_case("DEFAULT");
        let found = known.into_iter().find(|(name, usual, _)| mode.eq_ignore_ascii_case(name) && pads_as(usual));
        found.map(|(_, _, mode)| mode).ok_or_else(|| {
            let message = "The mode and padding of AES must be GCM and NONE, CBC and PKCS, or ECB and PKCS.";
            Error::data("UNSUPPORTED_FEATURE.AES_MODE", message)
        })
    }

    /// The length of the initialization vector, with which an encrypted value starts.
    fn vector_length(self) -> usize {
        match self {
            Self::Gcm => aead::NONCE_LEN,
            Self::Cbc => cipher::AES_CBC_IV_LEN,
            Self::Ecb => 0,
        }
    }
}

struct Aes<'a> {
    key: &'a [u8],
    mode: Mode,
    /// What GCM authenticates besides the value.
    additional: &'a [u8],
    algorithms: (&'static aead::Algorithm, &'static cipher::Algorithm),
}

impl<'a> Aes<'a> {
    /// The key, mode and padding are the second to fourth arguments.
    fn new(row: Row<'a>, additional: &'a [u8]) -> Result<Self> {
        let key = row.bytes(1);
        let algorithms = match key.len() {
            16 => (&aead::AES_128_GCM, &cipher::AES_128),
            24 => (&aead::AES_192_GCM, &cipher::AES_192),
            32 => (&aead::AES_256_GCM, &cipher::AES_256),
            length => {
                let message = format!("An AES key has 16, 24 or 32 bytes, not {length}.");
                return Err(Error::data("INVALID_PARAMETER_VALUE.AES_KEY_LENGTH", message));
            }
        };
        let mode = Mode::new(row.text(2), row.text(3))?;
        if mode != Mode::Gcm && !additional.is_empty() {
            return Err(Error::data("UNSUPPORTED_FEATURE.AES_MODE_AAD", "Only GCM takes additional data."));
        }
        Ok(Self { key, mode, additional, algorithms })
    }

    /// Without a `given` initialization vector, each value gets a random one.
    fn encrypt(&self, plain: &[u8], given: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let mut vector = vec![0; self.mode.vector_length()];
        if given.is_empty() {
            aws_lc_rs::rand::fill(&mut vector).map_err(Error::internal)?;
        } else if given.len() == vector.len() {
            vector.copy_from_slice(given);
        } else {
            let message = format!("An initialization vector of this mode has {} bytes.", vector.len());
            return Err(Error::data("INVALID_PARAMETER_VALUE.AES_IV_LENGTH", message));
        }
        let mut body = plain.to_vec();
        self.seal(&vector, &mut body).map_err(Error::internal)?;
        out.extend(vector.into_iter().chain(body));
        Ok(())
    }

    fn seal(&self, vector: &[u8], body: &mut Vec<u8>) -> Result<(), Unspecified> {
        match self.mode {
            Mode::Gcm => {
                let nonce = Nonce::try_assume_unique_for_key(vector)?;
                self.gcm_key()?.seal_in_place_append_tag(nonce, Aad::from(self.additional), body)
            }
            Mode::Cbc => {
                let context = EncryptionContext::Iv128(vector.try_into()?);
                PaddedBlockEncryptingKey::cbc_pkcs7(self.block_key()?)?.less_safe_encrypt(body, context).map(drop)
            }
            Mode::Ecb => PaddedBlockEncryptingKey::ecb_pkcs7(self.block_key()?)?.encrypt(body).map(drop),
        }
    }

    fn decrypt(&self, encrypted: &[u8], out: &mut Vec<u8>) -> Result<(), Unspecified> {
        let parts = encrypted.split_at_checked(self.mode.vector_length());
        let (vector, body) = parts.filter(|(_, body)| !body.is_empty()).ok_or(Unspecified)?;
        let body = &mut body.to_vec();
        out.extend_from_slice(match self.mode {
            Mode::Gcm => {
                let nonce = Nonce::try_assume_unique_for_key(vector)?;
                self.gcm_key()?.open_in_place(nonce, Aad::from(self.additional), body)?
            }
            Mode::Cbc => {
                let context = DecryptionContext::Iv128(vector.try_into()?);
                PaddedBlockDecryptingKey::cbc_pkcs7(self.block_key()?)?.decrypt(body, context)?
            }
            Mode::Ecb => {
                PaddedBlockDecryptingKey::ecb_pkcs7(self.block_key()?)?.decrypt(body, DecryptionContext::None)?
            }
        });
        Ok(())
    }

    fn gcm_key(&self) -> Result<LessSafeKey, Unspecified> {
        UnboundKey::new(self.algorithms.0, self.key).map(LessSafeKey::new)
    }

    fn block_key(&self) -> Result<UnboundCipherKey, Unspecified> {
        UnboundCipherKey::new(self.algorithms.1, self.key)
    }
}
