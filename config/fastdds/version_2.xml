<?xml version="1.0" encoding="UTF-8"?>
<!-- For Fast DDS 2. -->
<profiles xmlns="http://www.eprosima.com">
  <participant profile_name="mtrl_ros" is_default_profile="true">
    <rtps>
      <!-- No shared memory: a node that dies or freezes holding its locks would stall the driver. -->
      <defaultUnicastLocatorList><locator><udpv4/></locator></defaultUnicastLocatorList>
    </rtps>
  </participant>
  <!-- A lost part of a request or an answer is noticed after 20 ms, and not 3 s. -->
  <data_writer profile_name="service">
    <times><heartbeatPeriod><sec>0</sec><nanosec>20000000</nanosec></heartbeatPeriod></times>
  </data_writer>
  <data_writer profile_name="client">
    <times><heartbeatPeriod><sec>0</sec><nanosec>20000000</nanosec></heartbeatPeriod></times>
  </data_writer>
</profiles>
