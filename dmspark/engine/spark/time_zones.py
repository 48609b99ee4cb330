"""Translation of the Java time zone IDs that Spark accepts to the names that Arrow accepts."""

import re

#: The entries of `java.time.ZoneId.SHORT_IDS` that are not in the tz database.
JAVA_SHORT_IDS = {
    "ACT": "Australia/Darwin",
    "AET": "Australia/Sydney",
    "AGT": "America/Argentina/Buenos_Aires",
    "ART": "Africa/Cairo",
    "AST": "America/Anchorage",
    "BET": "America/Sao_Paulo",
    "BST": "Asia/Dhaka",
    "CAT": "Africa/Harare",
    "CNT": "America/St_Johns",
    "CST": "America/Chicago",
    "CTT": "Asia/Shanghai",
    "EAT": "Africa/Addis_Ababa",
    "ECT": "Europe/Paris",
    "IET": "America/Indiana/Indianapolis",
    "IST": "Asia/Kolkata",
    "JST": "Asia/Tokyo",
    "MIT": "Pacific/Apia",
    "NET": "Asia/Yerevan",
    "NST": "Pacific/Auckland",
    "PLT": "Asia/Karachi",
    "PNT": "America/Phoenix",
    "PRT": "America/Puerto_Rico",
    "PST": "America/Los_Angeles",
    "SST": "Pacific/Guadalcanal",
    "VST": "Asia/Ho_Chi_Minh",
}
UTC_ALIASES = {"Z", "UT", "GMT", "Etc/UTC", "Etc/GMT"}
ZONE_OFFSET = re.compile(r"(?:UTC?|GMT)?([+-])(\d\d?)(?::?(\d\d?))?(?::?00)?")


def to_arrow_time_zone(zone_id: str) -> str:
    """Convert a value of `spark.sql.session.timeZone` to a tz database name or `±HH:MM`."""
    if offset := ZONE_OFFSET.fullmatch(zone_id):
        sign, hours, minutes = offset.groups("0")
        return f"{sign}{int(hours):02}:{int(minutes):02}"
    return "UTC" if zone_id in UTC_ALIASES else JAVA_SHORT_IDS.get(zone_id, zone_id)
