"""Kerberos messages, built by scapy."""

from scapy.asn1.asn1 import ASN1_GENERAL_STRING, ASN1_INTEGER, ASN1_STRING
from scapy.layers import kerberos as krb


def _name(text):
    return krb.PrincipalName(nameType=ASN1_INTEGER(1), nameString=[*map(ASN1_GENERAL_STRING, text.split("/"))])


def login_request(account, host=None):
    body = krb.KRB_KDC_REQ_BODY(cname=_name(account), realm="SITE.TEST", sname=_name("krbtgt/SITE.TEST"))
    if host:
        body.addresses = [krb.HostAddress(addrType=ASN1_INTEGER(20), address=ASN1_STRING(host.ljust(16).encode()))]
    return bytes(krb.KRB_AS_REQ(msgType=ASN1_INTEGER(10), padata=[], reqBody=body))


def error(code):
    return bytes(krb.KRB_ERROR(msgType=ASN1_INTEGER(30), errorCode=code, realm="SITE.TEST", sname=_name("krbtgt")))


def ticket(account, service=None, cipher=18):
    sealed = krb.EncryptedData(etype=cipher, cipher=bytes(900))
    granted = krb.KRB_Ticket(realm="SITE.TEST", sname=_name(service or "krbtgt/SITE.TEST"), encPart=sealed)
    reply, number = (krb.KRB_TGS_REP, 13) if service else (krb.KRB_AS_REP, 11)
    fields = {"crealm": "SITE.TEST", "cname": _name(account), "ticket": granted, "encPart": sealed}
    return bytes(reply(msgType=ASN1_INTEGER(number), padata=[], **fields))
